"""What has to hold after the gateway's fault run. Each `_breaches` function yields a line for each breach."""

from collections import defaultdict

STEPS_TO_CAP = 4
"""The step of a prompt that crosses its cap."""
STEP_TOKENS = 100


def _records_by_serial(records):
    """A turn's number is the product's own, so a record is known by the output of its steps."""
    found = defaultdict(list)
    for record in records:
        steps, output = record["tokens"]["input"] / STEP_TOKENS, record["tokens"]["output"]
        found[output / steps if steps else 0].append(record)
    return found


def _met_full_disk(turn, full_times):
    return any(began < turn.facts[-1]["at"] + 1 and turn.facts[0]["at"] < ended for began, ended in full_times)


def ledger_breaches(turns, records, full_times):
    """Each turn has one record, with every step and call once. Only a kill or a full disk makes one short, and marked.

    A killed harness takes at most one step and call with it, and a killed hook one call.
    A turn that a full disk lost whole has no record.
    """
    found = _records_by_serial(records)
    for record in found.pop(0, []):
        if record["toolCalls"] and not record["incomplete"]:
            yield f"{record['session']} turn {record['turn']}: calls on record with no step"
    for turn in turns:
        own, killed, full = found.pop(turn.serial, []), not turn.all("ended"), _met_full_disk(turn, full_times)
        truth = len(turn.all("step")), len(turn.all("ran"))
        counted = sum(r["tokens"]["input"] for r in own) // STEP_TOKENS, sum(r["toolCalls"] for r in own)
        missing = [real - each for real, each in zip(truth, counted, strict=True)]
        hooks_killed = len(turn.all("killed hook"))
        excused = full or (missing[0] <= killed and missing[1] <= killed + hooks_killed)
        marked = all(record["incomplete"] for record in own)
        unsure = int(killed and marked)  # a call that was allowed just before the kill may have run
        if missing[0] < 0 or missing[1] < -unsure:
            yield f"{turn}: doubled: {counted} steps and calls on record, of {truth}"
        elif max(missing) > 0 and not (marked and excused):
            yield f"{turn}: lost: {counted} steps and calls on record, of {truth}, {'' if marked else 'not '}marked"
        elif len(own) > 1 and not full:
            yield f"{turn}: {len(own)} records"
        elif own and marked and not (killed or hooks_killed or full):
            yield f"{turn}: marked after a clean end"
    for record in (record for own in found.values() for record in own):
        yield f"{record['session']} turn {record['turn']}: its tokens are those of no one turn: {record['tokens']}"


def cap_breaches(turns, full_times):
    """No answer lets a prompt past the step that crosses its cap, or in Codex one more. None stops it sooner.

    A prompt whose hook was killed is not known to be new, and goes on with what the last one left of the cap.
    """
    for turn in turns:
        if _met_full_disk(turn, full_times):
            continue
        steps = 0
        for fact in turn.facts:
            steps += fact["fact"] == "step"
            asked, limit = ("ran", STEPS_TO_CAP + 1) if turn.kind == "codex" else ("step", STEPS_TO_CAP)
            if fact["fact"] == asked and fact["answered"] and steps > limit:
                yield f"{turn}: step {steps} was allowed"
        all_answered = all(fact["answered"] for fact in turn.all("denied"))
        is_known = all(fact["event"] != "UserPromptSubmit" for fact in turn.all("killed hook"))
        if any(end["stopped"] for end in turn.all("ended")) and steps < STEPS_TO_CAP and all_answered and is_known:
            yield f"{turn}: stopped after {steps} steps"


def on_failure_breaches(turns, on_failure):
    """A call with no answer runs under `allow`, and is denied under `deny`, unless its hook was killed."""
    for turn in turns:
        wrong = [fact for fact in turn.all("ran" if on_failure == "deny" else "denied") if not fact["answered"]]
        if len(wrong) > len(turn.all("killed hook")):
            yield f"{turn}: {len(wrong)} calls went against on_failure = {on_failure}"


def figures(turns, records):
    found = _records_by_serial(records)
    calls = [fact for turn in turns for fact in (*turn.all("ran"), *turn.all("denied"))]
    counted = {serial: sum(r["tokens"]["input"] for r in own) // STEP_TOKENS for serial, own in found.items()}
    return {
        "turns": len(turns),
        "steps": sum(len(turn.all("step")) for turn in turns),
        "calls": len(calls),
        "calls left to on_failure": sum(not fact["answered"] for fact in calls),
        "turns stopped at the cap": sum(record["stoppedBy"] == "spend" for record in records),
        "records marked incomplete": sum(record["incomplete"] for record in records),
        "steps left to the harness's log": sum(len(t.all("step")) - counted.get(t.serial, 0) for t in turns),
    }
