"""The query behind `turns`, `report` and `decisions` on a host that has joined a team."""

from typing import Any

import msgspec

from sidecar.daemon.queries.control import is_operator
from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms
from sidecar.reports.report_source import Books, signature


class BooksArgs(msgspec.Struct):
    question: str
    arguments: list[Any] = []


async def books(runtime: Runtime, host: str, args: BooksArgs) -> Any:
    method, kinds, _ = signature(args.question)
    arguments = msgspec.convert(args.arguments, kinds)
    settings, reader = runtime.settings, None if is_operator(runtime, host) else host
    return await runtime.store.read(
        lambda store: method(Books(store, settings, now_ms(), reader, far=True), *arguments)
    )


QUERIES = {"books": (BooksArgs, books)}
