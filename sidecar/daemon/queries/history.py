"""The query behind `turns`, `report` and `decisions` on a host that has joined a team."""

from typing import Any

import msgspec

from sidecar.daemon.queries.control import is_operator
from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms
from sidecar.reports.report_source import ReportSource, signature


class ReportArgs(msgspec.Struct):
    question: str
    arguments: list[Any] = []


async def read_for_report(runtime: Runtime, host: str, args: ReportArgs) -> Any:
    method, kinds, _ = signature(args.question)
    arguments = msgspec.convert(args.arguments, kinds)
    settings, reader = runtime.settings, None if is_operator(runtime, host) else host
    return await runtime.store.read(
        lambda store: method(ReportSource(store, settings, now_ms(), reader, over_bus=True), *arguments)
    )


QUERIES = {"books": (ReportArgs, read_for_report)}
