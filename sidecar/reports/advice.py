"""Prints the advice on the latest turn, and which advice a person has accepted or muted."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

import msgspec

from policies.advice import EFFECTS, SUGGESTIONS
from policies.guards import step_gate
from policies.record import TurnRecord
from sidecar.days import iso, moment
from sidecar.reports.history import History
from sidecar.reports.words import say, short, span
from sidecar.store.advice import AdviceAnswer
from sidecar.store.facts import read_facts, read_gate


def latest_turn(history: History) -> TurnRecord | None:
    return next(history.turns(history.latest("turns", 1)), None)


def in_force(history: History) -> list[AdviceAnswer]:
    """Returns the answers to advice that still hold, oldest first."""
    answers = [a for a in history.source.store.advice.latest() if a.decision != "undo" and a.until > history.now]
    return sorted(answers, key=lambda answer: answer.at)


def describe(answer: AdviceAnswer, zone: tzinfo) -> str:
    until = moment(answer.until, zone)
    if answer.decision == "accept":
        effect = EFFECTS.get(answer.kind, "this kind tightens no guard")
        return f"The {answer.kind} advice is accepted until {until}: {effect}."
    if answer.decision == "reject":
        return f"The {answer.kind} advice is rejected, and muted until {until}."
    return f"The {answer.kind} advice is now neither accepted nor muted."


def advice_lines(history: History) -> Iterator[dict[str, Any]]:
    if turn := latest_turn(history):
        where = {"at": iso(turn.at), "session": turn.session, "turn": turn.turn}
        yield {"type": "advice"} | where | {"kind": turn.advice_kind, "suggestion": _suggestion(history, turn)}
    yield from map(answer_fields, in_force(history))


def answer_fields(answer: AdviceAnswer) -> dict[str, Any]:
    return {"type": "answer"} | msgspec.structs.asdict(answer) | {"at": iso(answer.at), "until": iso(answer.until)}


def print_advice(history: History) -> None:
    answers = in_force(history)
    if turn := latest_turn(history):
        kind = turn.advice_kind
        say(f"Turn {turn.turn} of session {short(turn.session)} ended at {moment(turn.at, history.zone)}.")
        parts = f"model {span(turn.model_ms)}, tools {span(turn.tool_ms)}, idle {span(turn.other_ms)}"
        say(f"{span(turn.total_ms)}: {parts}", 2)
        suggestion = _suggestion(history, turn)
        say(f"Advice ({kind}): {suggestion or 'muted'}", 2)
        if suggestion and kind in EFFECTS and all(answer.kind != kind for answer in answers):
            say(f"After `sidecar advice accept {kind}`, for 24 hours {EFFECTS[kind]}.", 2)
    else:
        say(history.why_empty("turns"))
    print()
    for answer in answers:
        say(describe(answer, history.zone))
        if answer.note:
            say(f"Note: {answer.note}", 2)
    if not answers:
        say("No advice is accepted or muted.")
    say(_describe_gate(history))


def _suggestion(history: History, turn: TurnRecord) -> str:
    muted = any(answer.kind == turn.advice_kind and answer.decision == "reject" for answer in in_force(history))
    return "" if muted else SUGGESTIONS[turn.advice_kind]


def _describe_gate(history: History) -> str:
    guards = history.source.settings.table(step_gate.POLICY)
    if not guards.enabled:
        return "The guards are off ([guards] enabled = false), so accepted advice has no effect."
    gate = read_facts(history.source.store, read_gate(history.source.store, guards, history.now)).gate_at(history.now)
    action = "deny" if gate.source == "advice" else guards.step_action
    if action == "off":
        return "The step gate is off."
    verb = "denies" if action == "deny" else "warns"
    return f"The step gate {verb} after {gate.limit} calls ({step_gate.origin(gate)})."
