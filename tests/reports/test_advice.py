from datetime import datetime, timedelta

from policies.facts import DAY_MS
from sidecar.demo.model import calls
from sidecar.demo.tools import read
from sidecar.store.advice import AdviceAnswer
from tests.support.dsh import denied


def said(guard, *args):
    return " ".join(guard.cli(*args).stdout.split())


def lasts(answer):
    return datetime.fromisoformat(answer["until"]) - datetime.fromisoformat(answer["at"])


def test_an_answer_acts_on_the_next_turn_of_a_real_dsh_and_survives_a_restart(guard, dsh, model):
    def fail_twice(name):
        return denied(session.run(model.script(name, [calls(read(name))] * 2)))

    session = dsh.sdk().start_session()
    assert fail_twice("a") == [False, False]
    guard.turns(1)
    assert "After `sidecar advice accept retry`, for 24 hours" in said(guard, "advice")

    [accepted] = guard.json("advice", "accept", "--note", "别再试了")
    assert (accepted["kind"], accepted["turn"], lasts(accepted)) == ("retry", 1, timedelta(hours=24))
    assert fail_twice("b") == [False, True]
    guard.turns(2)

    guard.kill()
    assert "Note: 别再试了" in said(guard, "advice")
    assert "denied retry" in said(guard, "decisions")
    assert "This needs a running daemon" in guard.cli("advice", "undo", check=False).stderr
    guard.start()
    session = dsh.sdk().start_session()
    assert fail_twice("c") == [False, True]

    assert "The retry advice is now neither accepted nor muted." in said(guard, "advice", "undo")
    assert fail_twice("d") == [False, False]

    guard.cli("advice", "accept", "retry")
    assert lasts(guard.json("advice", "reject", "retry")[0]) == timedelta(days=7)
    assert fail_twice("e") == [False, False]
    guard.turns(5)
    assert [bool(turn["suggestion"]) for turn in guard.json("turns")] == [True] * 4 + [False]
    assert "Advice (retry): muted" in said(guard, "advice")


def test_a_long_note_is_refused_and_a_pause_shows_with_the_daemon_gone(guard):
    assert "2000" in guard.cli("advice", "accept", "model", "--note", "x" * 2001, check=False).stderr
    assert guard.json("advice") == []
    guard.cli("advice", "accept", "model")
    guard.ask("pause")
    guard.stop()

    assert "The step gate denies after 8 calls (from advice" in said(guard, "advice")
    for command in ("turns", "report", "decisions", "advice"):
        assert "Guarding is paused; metering goes on." in said(guard, command)


def test_an_answer_that_has_lapsed_is_neither_shown_nor_undone(desk):
    desk.rig.store.advice.save(AdviceAnswer(desk.rig.now, "tool", "accept", desk.rig.now + DAY_MS))
    assert "The tool advice is accepted until 2026-12-03 02:00" in desk.text("advice")

    desk.rig.now += DAY_MS
    assert "No advice is accepted or muted." in desk.text("advice")
    assert "nothing to undo" in desk.run("advice", "undo", status=1).err


def test_it_does_not_guess_what_is_being_answered(desk):
    assert "name a kind" in desk.run("advice", "accept", status=1).err
    desk.record("first", advice_kind="tool")
    desk.record("second", advice_kind="model")

    assert [desk.json("advice", *flags)[0]["kind"] for flags in ([], ["--session", "fir"])] == ["model", "tool"]
    assert "No turns match" in desk.run("advice", "accept", "tool", "--session", "third", status=1).err
    assert "go with accept" in desk.run("advice", "--note", "why", status=1).err
