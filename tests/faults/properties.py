"""What has to hold after a fault run. Each function yields a line for each breach."""

from collections import Counter
from decimal import Decimal
from itertools import groupby

from policies import budget

LIMITS = budget.Settings()
BY_BUDGET = "Change budget exceeded"
BUGS = ("frame_failed", "frame_refused", "event_refused", "policy_failed", "state_unreadable", "spool_events_lost")


def bugs_logged(*daemons):
    return [f"a daemon logged {entry}" for daemon in daemons for entry in daemon.logged(*BUGS)]


def ledger_breaches(turns, answered, records):
    """Each turn has one record. It counts all that happened, once, unless its harness was killed and it is marked."""
    stored = Counter((record["session"], record["turn"]) for record in records)
    for key in stored - Counter((turn["session"], turn["turn"]) for turn in turns):
        yield f"{key}: a record too many"
    by_turn = {(record["session"], record["turn"]): record for record in records}
    for turn in turns:
        name, record = f"{turn['session']} turn {turn['turn']}", by_turn.get((turn["session"], turn["turn"]))
        if not record:
            if turn["steps"]:
                yield f"{name}: no record"
            continue
        tokens = record["tokens"]["total"]
        if record["incomplete"] and not turn["killed"]:
            yield f"{name}: marked after a clean exit"
        elif tokens > turn["tokens"] or (tokens < turn["tokens"] and not record["incomplete"]):
            yield f"{name}: {tokens} tokens recorded, and {turn['tokens']} served"
        elif "ended" in turn and not record["incomplete"]:
            expected = _counts(turn, answered)
            if (found := {name: record[name] for name in expected}) != expected:
                yield f"{name}: recorded {found}, not {expected}"


def _counts(turn, answered):
    ran = [call for call in turn["calls"] if not call["denial"]]
    return {
        "reason": "completed",
        "modelCalls": turn["steps"],
        "toolCalls": len(ran),
        "errors": sum(call["fails"] for call in ran),
        "blocked": len(turn["calls"]) - len(ran),
        "unchecked": sum((turn["session"], call["id"]) not in answered for call in ran),
        "lostEvents": 0,
    }


def sum_breaches(records, total, tallied):
    """The report's total and the caps' tallies are each the sum of the records, and the total has their marks."""
    cost = sum(Decimal(str(record["costUsd"])) for record in records)
    expected = (sum(record["tokens"]["total"] for record in records), cost, sum(r["incomplete"] for r in records))
    if (found := (total["totalTokens"], Decimal(str(total["costUsd"])), total["incompleteTurns"])) != expected:
        yield f"the report's tokens, cost and marks are {found}, and the records' {expected}"
    if tallied != cost:
        yield f"the caps counted ${tallied}, and the records ${cost}"


def on_failure_breaches(turns, answered, on_failure):
    """A call with no answer runs under `allow`, and is denied under `deny`."""
    for turn in turns:
        for call in turn["calls"]:
            if (turn["session"], call["id"]) not in answered and bool(call["denial"]) != (on_failure == "deny"):
                yield f"{turn['session']} {call} had no answer, with on_failure = {on_failure}"


def answer_breaches(seen):
    """A frame gets one answer, and a daemon that has been replaced is not heard again."""
    for frame, answers in seen.verdicts.items():
        if len(answers) > 1:
            yield f"{frame}: {len(answers)} different answers"
    for bridge, daemons in seen.daemons.items():
        terms = [daemon for daemon, _ in groupby(daemons)]
        if len(terms) > len(set(terms)):
            yield f"{bridge}: answered by two daemons in turn"


def decision_breaches(turns, decisions):
    """Each denial by the budget is on record once, as applied. Any other that was issued came too late."""
    denied = Counter(
        (turn["session"], call["id"]) for turn in turns for call in turn["calls"] if BY_BUDGET in call["denial"]
    )
    sessions = {turn["session"] for turn in turns}
    own = [d for d in decisions if (d["policy"], d["command"]) == ("budget", "deny") and d["session"] in sessions]
    applied = Counter((d["session"], d["call_id"]) for d in own if d["status"] != "late")
    for call in (denied - applied) + (applied - denied):
        yield f"{call}: denied {denied[call]} times, and on record {applied[call]} times"


def budget_breaches(turns, answered):
    """An answered question is denied exactly when it would cross a limit. Unchecked writes count towards it."""
    for turn in turns:
        files, mutations = set(), 0
        for call in turn["calls"]:
            too_many_files = call["file"] not in files and len(files) >= LIMITS.max_files
            crosses = too_many_files or mutations >= LIMITS.max_mutations
            if (turn["session"], call["id"]) in answered and crosses != (BY_BUDGET in call["denial"]):
                yield f"{turn['session']} {call} after {len(files)} files and {mutations} mutations"
            if not (call["denial"] or call["fails"]):
                files.add(call["file"])
                mutations += 1
