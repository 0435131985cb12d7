"""What has to hold after a fault run. Each function yields a line for each breach."""

from collections import Counter

from policies import budget

LIMITS = budget.Settings()
BY_BUDGET = "Change budget exceeded"


def ledger_breaches(turns, answered, records):
    """Each turn has one record, and it counts all that happened, once."""
    stored = Counter((record["session"], record["turn"]) for record in records)
    if stored != Counter((turn["session"], turn["turn"]) for turn in turns):
        yield f"{len(turns)} turns left {len(records)} records"
    by_turn = {(record["session"], record["turn"]): record for record in records}
    for turn in turns:
        ran = [call for call in turn["calls"] if not call["denial"]]
        expected = {
            "reason": "completed",
            "modelCalls": turn["steps"],
            "tokens": turn["tokens"],
            "toolCalls": len(ran),
            "errors": sum(call["fails"] for call in ran),
            "blocked": len(turn["calls"]) - len(ran),
            "unchecked": sum((turn["session"], call["id"]) not in answered for call in ran),
            "lostEvents": 0,
        }
        if record := by_turn.get((turn["session"], turn["turn"])):
            found = {name: record[name] for name in expected} | {"tokens": record["tokens"]["total"]}
            if found != expected:
                yield f"{turn['session']} turn {turn['turn']}: recorded {found}, not {expected}"


def decision_breaches(turns, decisions):
    """Each denial by the budget is on record once, as applied. Any other that was issued came too late."""
    denied = Counter(
        (turn["session"], call["id"]) for turn in turns for call in turn["calls"] if BY_BUDGET in call["denial"]
    )
    own = [decision for decision in decisions if decision["policy"] == "budget"]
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
