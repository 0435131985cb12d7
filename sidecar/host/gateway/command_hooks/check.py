"""Asks `sidecar exec --check` whether a turn may end, for a harness with command hooks."""

from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
import msgspec

from sidecar.protocol.checks import CheckAnswer, CheckRequest

ANSWER_MS = 30_000
"""`sidecar exec` answers within a second, also while the check runs."""


async def poll_check(socket: str, request: CheckRequest) -> AsyncIterator[str]:
    """Yields an empty text now and then while the check runs, and at last any text that sends the agent back.

    A fault ends it quietly: `sidecar exec` checks a job once more if no bridge has had it checked.
    """
    answer, timeout = CheckAnswer(running=True), aiohttp.ClientTimeout(ANSWER_MS / 1000)
    with suppress(OSError, aiohttp.ClientError, msgspec.DecodeError):
        while answer.running:
            yield ""
            async with (
                aiohttp.ClientSession(connector=aiohttp.UnixConnector(socket), timeout=timeout) as session,
                session.post("http://job/check", data=msgspec.json.encode(request)) as response,
            ):
                answer = msgspec.json.decode(await response.read(), type=CheckAnswer)
    yield answer.text
