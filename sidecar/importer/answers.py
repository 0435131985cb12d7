"""Imports the person's answers to dsh-turnkeeper's advice, and the advice that is in force."""

from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from policies.advice import ACCEPT_MS, EFFECTS
from policies.facts import ADVISED_GATE, ADVISED_RETRY_GATE, ADVISED_SLOW_BLOCK_MS, DAY_MS, AdviceKind
from sidecar.harnesses.dsh.plugins.sources import Faults, Location, read_object
from sidecar.importer.lines import Progress, Time, checked, read_lines, to_ms
from sidecar.importer.target import Counts, Result, Target
from sidecar.importer.turns import FUTURE_MS, Text
from sidecar.protocol import wire
from sidecar.settings.checks import show
from sidecar.store.advice import LASTS_MS, AdviceAnswer

DECISIONS, ACCEPTED = "turnkeeper.decisions.jsonl", "turnkeeper.policy.json"
LIMITS: dict[AdviceKind, tuple[str, int]] = {
    "model": ("gate", ADVISED_GATE),
    "retry": ("retryGate", ADVISED_RETRY_GATE),
    "tool": ("slowBlockMs", ADVISED_SLOW_BLOCK_MS),
}
SAME_CLICK_MS = 10_000
"""The plugin writes an acceptance to both files, and reads its clock for each."""

Located = list[tuple[AdviceAnswer, Location]]


class Line(Struct):
    at: Time
    kind: AdviceKind
    decision: Literal["accept", "reject"]
    session: wire.Name = ""
    turn: wire.Count = 0
    note: Text = ""


class Entry(Struct):
    until: Time
    at: Time | None = None


def import_answers(dsh_home: Path, target: Target, faults: Faults, progress: Progress) -> Counts:
    counts = Counts()
    answers: dict[AdviceAnswer, None] = {}
    for answer, place in _with_accepted(_answers(dsh_home / DECISIONS, faults, progress), dsh_home / ACCEPTED, faults):
        if answer.at > target.now + DAY_MS:  # until then it would outrank every answer that the person gives
            faults.add(place, "the answer lies in the future")
        elif answer in answers:
            counts.results["repeated"] += 1
        else:
            answers[answer] = None

    def add(a: AdviceAnswer) -> Result:
        if target.store.advice.holds(a):
            return "present"
        if a.until < target.kept_since:
            return counts.expire(a.until)
        if not target.dry_run:
            target.store.advice.save(a)
        return "new"

    target.take(answers, add, counts)
    return counts


def _answers(file: Path, faults: Faults, progress: Progress) -> Located:
    placed = []
    for line, place in read_lines(file, Line, faults, progress):
        at = to_ms(line.at)
        until = at + LASTS_MS[line.decision]
        placed.append((AdviceAnswer(at, line.kind, line.decision, until, line.session, line.turn, line.note), place))
    return placed


def _with_accepted(answers: Located, file: Path, faults: Faults) -> Located:
    """Merges in the acceptances that `file` lists. The plugin enforces only those, so any other was withdrawn."""
    entries = read_object(file, faults)
    if entries is None:
        return answers
    accepted = _accepted(entries, faults)
    merged, listed = [], set()
    for answer, place in answers:
        if answer.decision == "accept" and answer.kind in EFFECTS:
            entry = accepted.get(answer.kind)
            if entry and abs(entry.at - answer.at) <= SAME_CLICK_MS:
                answer = replace(answer, until=entry.until)
                listed.add(answer.kind)
            elif answer.kind not in entries:
                answer = replace(answer, until=answer.at)
        merged.append((answer, place))
    return merged + [(entry, entries[kind][1]) for kind, entry in accepted.items() if kind not in listed]


def _accepted(entries: dict[str, tuple[object, Location]], faults: Faults) -> dict[str, AdviceAnswer]:
    accepted: dict[str, AdviceAnswer] = {}
    for name, (fields, place) in entries.items():
        kind = next((kind for kind in LIMITS if kind == name), None)
        if kind is None:
            faults.add(place, f"{show(name)} is not advice that tightens a guard; use {', '.join(LIMITS)}")
            continue
        try:
            entry = checked(fields, Entry)
        except ValueError as error:
            faults.add(place, f"{kind}: {error}")
            continue
        key, limit = LIMITS[kind]
        if isinstance(fields, dict) and fields.get(key, limit) != limit:
            faults.add(place, f"{key} = {show(fields[key])} cannot be kept; accepted advice always means {limit}")
        until = to_ms(entry.until)
        at = to_ms(entry.at) if entry.at else until - ACCEPT_MS
        accepted[kind] = AdviceAnswer(at, kind, "accept", min(until, at + FUTURE_MS))
    return accepted
