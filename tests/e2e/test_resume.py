"""A turn outlives a provider's outage."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import write
from tests.support.dsh import CANCEL_PATCH, events, headless_command, said_by, shown, stop_message
from tests.support.waiting import after, until

QUICK = "[resume]\nfirst_wait_ms = 50\n"
DOWN = Reply(status=503, retry_after=0.01)
SPENT = [DOWN] * 6
"""dsh's first try and its five retries."""


def states(guard):
    return [session["state"] for session in guard.json("status") if session["type"] == "session"]


def test_a_headless_turn_outlives_an_outage_and_a_restart_of_the_daemon(guard, dsh, model):
    guard.configure(QUICK)
    outage = [*SPENT, after(guard.stop, DOWN), DOWN, after(guard.start, DOWN), DOWN]
    done = dsh.headless(model.script("work", [calls(write("a")), *outage, calls(write("b")), Reply("finished")]))

    assert (done.returncode, done.stdout) == (0, "finished\n")
    assert done.stderr.count("dsh-sidecar: the provider failed (SERVER") == 5
    # If dsh has left a spool, the turn is on record as interrupted until that is drained.
    until(lambda: any(turn["reason"] == "completed" for turn in guard.turns()), "the whole record")
    [turn] = guard.turns()
    assert (turn["resumes"], turn["retries"], turn["estimated"], turn["incomplete"]) == (5, 10, False, False)


def test_a_goal_outlives_an_outage_and_a_restart_and_its_session_loads_again(guard, dsh, model):
    guard.configure(QUICK)
    goal = calls(("create_goal", {"objective": "Write the files", "max_goal_rounds": 2}))
    outage = [*SPENT, after(guard.stop, DOWN), after(guard.start, DOWN)]
    rounds = [*outage, calls(write("a")), Reply("one"), calls(write("b")), Reply("two")]
    with dsh.sdk() as harness:
        session = harness.run(model.script("work", [goal, Reply("set"), *rounds])).session_id
        assert [(turn["reason"], turn["resumes"]) for turn in guard.turns(3)] == [("completed", n) for n in (0, 3, 0)]
    assert sorted(path.name for path in dsh.workspace.iterdir()) == ["a", "b"]

    again = dsh.run([*headless_command("--session-id"), session, model.script("more", [Reply("loaded")])])
    assert (again.returncode, again.stdout) == (0, "loaded\n"), again.stderr


def test_what_is_not_retried_and_what_ends_a_wait(guard, dsh, model):
    guard.configure("[resume]\nfirst_wait_ms = 200000")
    session = dsh.sdk([CANCEL_PATCH]).start_session()

    for status in (401, 402, 400):
        model.requests.clear()
        result = session.run(model.script(f"get {status}", itertools.repeat(Reply(status=status))))
        assert (result.finish_reason, len(model.requests), shown(result)) == ("error", 1, [])
    assert [turn["failure"] for turn in guard.turns(3)] == ["AUTH", "QUOTA", "INVALID_REQUEST"]

    model.requests.clear()
    late = session.run(model.script("come back tomorrow", [Reply(status=429, retry_after=86_400)]))
    assert "past [resume] give_up_after_ms" in stop_message(late) and len(model.requests) == 1
    assert guard.turns(4)[-1]["failure"] == "RATE_LIMIT"

    run = ThreadPoolExecutor().submit(session.run, model.script("wait", itertools.repeat(DOWN)))
    until(lambda: states(guard) == ["resuming"], "the wait")
    (dsh.workspace / "cancel").touch()
    result = run.result(60)
    [text] = shown(result)
    assert "the provider failed (SERVER, HTTP 503). Trying again in" in text
    assert events(result, "llm/retry")[-1]["delayMs"] > 100_000 and said_by(result, "sidecar") == []
    assert guard.turns(5)[-1]["reason"] == "aborted"
    assert [d["status"] for d in guard.decisions() if d["command"] == "retry"] == ["cancelled"]
