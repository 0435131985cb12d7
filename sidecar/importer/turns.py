"""Imports dsh-turnkeeper's ledger."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from policies import advice
from policies.facts import DAY_MS, AdviceKind
from policies.record import SlowCall, TurnRecord
from sidecar.harnesses.dsh.plugins.sources import Faults
from sidecar.importer.lines import Progress, Time, read_lines, to_ms
from sidecar.importer.target import STEP_ROWS, Counts, Result, Target
from sidecar.protocol import wire
from sidecar.store.format_2 import slowest_calls
from sidecar.store.scratch import LatestRecords

LEDGER = "turnkeeper.jsonl"
FUTURE_MS = 3650 * DAY_MS
"""Later times are mistakes, and the year 9999 would overflow a calendar in some zones."""

Text = Annotated[str, Meta(max_length=2000, description="text of up to 2000 characters")]


class Line(Struct, rename="camel"):
    at: Time
    session: wire.Name
    turn: wire.Count
    total_ms: wire.Count | None = None
    model_ms: wire.Count = 0
    tool_ms: wire.Count = 0
    other_ms: wire.Count = 0
    model_calls: wire.Count = 0
    tool_calls: wire.Count = 0
    retries: wire.Count = 0
    errors: wire.Count = 0
    slowest: tuple[Text, ...] = ()
    blocked: wire.Count = 0
    by_step: wire.Count = 0
    by_retry: wire.Count = 0
    by_slow: wire.Count = 0
    gate: wire.Count = 0
    gate_source: wire.Name = ""
    suggestion: Text = ""
    advice_kind: Literal[AdviceKind, ""] = ""


def import_turns(dsh_home: Path, target: Target, faults: Faults, progress: Progress) -> Counts:
    counts = Counts()

    def add(record: TurnRecord) -> Result:
        result = _known_as(record, target) or (counts.expire(record.at) if record.at < target.kept_since else "new")
        if result in ("new", "updated") and not target.dry_run:
            target.store.turns.save(target.host, record)
        return result

    target.take(_latest(dsh_home / LEDGER, target.now, counts, faults, progress), add, counts)
    return counts


def _latest(file: Path, now: int, counts: Counts, faults: Faults, progress: Progress) -> Iterator[TurnRecord]:
    """Yields the last line of each turn. The plugin writes one each time that a turn is about to end.

    They are sorted out in a temporary database, so that a ledger of any length takes little memory.
    """
    with closing(LatestRecords()) as latest:
        read = 0
        for line, place in read_lines(file, Line, faults, progress):
            record = _record(line)
            if record.at > now + FUTURE_MS:
                faults.add(place, f"at = {line.at.isoformat()} lies far in the future")
                continue
            read += 1
            latest.add(record)
        total = len(latest)
        counts.results["repeated"] = read - total
        for done, record in enumerate(latest, 1):
            yield record
            if done % STEP_ROWS == 0 or done == total:
                progress("Comparing with the store", done, total)


def _known_as(record: TurnRecord, target: Target) -> Result | None:
    """Compares a turn with the store's record of it. None if there is none."""
    stored = target.store.turns.numbered(target.host, record.session, record.turn)
    if not stored:
        return None
    if not all(other.imported for other in stored):
        return "metered"
    return "updated" if record.at > stored[0].at else "present"


def _record(line: Line) -> TurnRecord:
    total = line.model_ms + line.tool_ms + line.other_ms if line.total_ms is None else line.total_ms
    # The plugin adds up calls that overlap, so its parts can pass the total. Ours never do.
    model = min(line.model_ms, total)
    tool = min(line.tool_ms, total - model)
    denials = {"step_gate": line.by_step, "retry": line.by_retry, "slow": line.by_slow}
    return TurnRecord(
        at=to_ms(line.at),
        session=line.session,
        turn=line.turn,
        started_at=to_ms(line.at) - total,
        total_ms=total,
        model_ms=model,
        tool_ms=tool,
        other_ms=total - model - tool,
        model_calls=line.model_calls,
        tool_calls=line.tool_calls,
        retries=line.retries,
        errors=line.errors,
        slowest=line.slowest[:3],
        blocked=line.blocked,
        by_step=line.by_step,
        by_retry=line.by_retry,
        by_slow=line.by_slow,
        gate=line.gate,
        gate_source=line.gate_source,
        suggestion=line.suggestion,
        advice_kind=line.advice_kind or advice.kind_for(total, line.model_ms, line.tool_ms, line.retries + line.errors),
        denials={policy: count for policy, count in denials.items() if count},
        imported=True,
        harness="dsh",
        slowest_calls=tuple(SlowCall(**call) for call in slowest_calls(line.slowest[:3])),
    )
