"""Reads a report's data from a team's daemon, on a host that has joined it."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec

from sidecar.bus.client import BusError
from sidecar.bus.login import Login
from sidecar.client import ask
from sidecar.encoding import encode_json
from sidecar.errors import SidecarError
from sidecar.protocol.frames import MAX_QUERY_BYTES
from sidecar.reports.report_source import signature
from sidecar.terminal import plain

WAIT_S = 30.0
ENVELOPE_BYTES = 100


class TeamSource:
    """Stands in for `ReportSource`: each of its `QUESTIONS` is put to the daemon."""

    def __init__(self, login: Login) -> None:
        self._login = login

    def __getattr__(self, question: str) -> Callable[..., Any]:
        _, _, answer = signature(question)
        return lambda *arguments: msgspec.json.decode(encode_json(self._ask(question, arguments)), type=answer)

    def _ask(self, question: str, arguments: tuple[object, ...]) -> Any:
        args = {"question": question, "arguments": arguments}
        if len(encode_json(args)) > MAX_QUERY_BYTES - ENVELOPE_BYTES:
            raise SidecarError("the filters name too many subagents or folders; run this on the daemon's machine")
        try:
            return asyncio.run(ask(self._login, "books", args, WAIT_S))
        except BusError as error:
            raise SidecarError(
                f"{error}. This host has joined a team, whose daemon holds its records; "
                "`sidecar doctor` says what to do."
            ) from None
        except SidecarError as error:
            raise SidecarError(plain(str(error))) from None
