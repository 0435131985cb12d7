import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar.demo.model import Reply
from sidecar.demo.tools import write
from tests.support.dsh import CANCEL_PATCH, events, said_by
from tests.support.waiting import until

QUICK = "[continue]\nmin_interval_ms = 0"


def cut_offs(**more):
    return (Reply(f"part {n}", cut_off=True, **more) for n in itertools.count(1))


def test_two_cut_offs_and_a_full_reply_end_as_completed_through_the_sdk(guard, dsh, model):
    result = dsh.sdk().run(model.script("explain", [*itertools.islice(cut_offs(), 2), Reply("the end")]))

    assert (result.finish_reason, result.final_response) == ("completed", "the end")
    assert said_by(result, "user") == ["explain"]
    assert said_by(result, "cordis-host-runner") == ["continue"] * 2
    assert [turn["reason"] for turn in guard.turns(3)] == ["max-tokens", "max-tokens", "completed"]
    assert [(d["command"], d["status"]) for d in guard.decisions()] == [("followup", "applied")] * 2


def test_headless_completes_after_two_cut_offs_and_gives_up_after_three_continuations(guard, dsh, model):
    guard.configure(QUICK)
    done = dsh.headless(model.script("explain", [*itertools.islice(cut_offs(), 2), Reply("the end")]))
    assert (done.returncode, done.stdout, done.stderr) == (0, "part 1part 2the end\n", "")

    model.requests.clear()
    endless = dsh.headless(model.script("ramble", cut_offs()))
    assert endless.returncode == 1 and len(model.requests) == 1 + 3
    assert endless.stdout == "part 1part 2part 3part 4\n"
    assert len(guard.turns(7)) == 7


def test_headless_prints_only_the_parts_of_its_last_reply(guard, dsh, model):
    guard.configure(QUICK)
    steps = [Reply("First I", cut_off=True), Reply(" write.", (write("a"),)), Reply("It is", cut_off=True)]
    assert dsh.headless(model.script("work", [*steps, Reply(" written.")])).stdout == "It is written.\n"


@pytest.mark.parametrize("in_call", [False, True], ids=["in text", "in a large write"])
def test_endless_cut_offs_get_three_continuations_for_each_prompt(guard, dsh, model, in_call):
    guard.configure(QUICK)
    session = dsh.sdk().start_session()
    for prompt in ("ramble", "go on"):
        result = session.run(model.script(prompt, cut_offs(calls=(write("big", "x" * 50_000),) * in_call)))
        followups = said_by(result, "cordis-host-runner")
        assert result.finish_reason == "max-tokens"
        assert ["in smaller parts" in text for text in followups] == [in_call] * 3
    assert not list(dsh.workspace.iterdir())
    assert [line["level"] for line in guard.logged("decision") if line["command"] == "alert"] == ["warning"] * 2


def test_a_cancel_while_a_continuation_waits_sends_nothing(guard, dsh, model):
    guard.configure("[continue]\nmin_interval_ms = 600000")
    harness = dsh.sdk([CANCEL_PATCH])
    run = ThreadPoolExecutor().submit(harness.run, model.script("ramble", cut_offs()))
    until(lambda: len(guard.decisions()) == 2, "the second followup")
    (dsh.workspace / "cancel").touch()
    result = run.result()

    assert said_by(result, "cordis-host-runner") == ["continue"] and len(model.requests) == 2
    assert len(events(result, "turn/end")) == len(guard.turns(2)) == 2
    until(lambda: guard.decisions()[-1]["status"] != "issued", "the bridge's report")  # it may follow the turn's end
    assert [d["status"] for d in guard.decisions()] == ["applied", "cancelled"]
