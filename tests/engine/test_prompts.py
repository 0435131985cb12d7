"""One meaning of a prompt, for budgets and caps alike."""

import pytest

from sidecar.demo.tools import write
from sidecar.protocol import wire
from tests.support.rig import Session

PRICE = "[prices.models.cent]\ninput = 10000\noutput = 0\n"
TELLS_TASKS = {"abilities": ["deny", "notice", "stop", "followup", "step", "task"]}


@pytest.fixture(params=["turn", "prompt"], autouse=True)
def limits(rig, request):
    rig.configure(f'{PRICE}[budget]\nmax_files = 1\nscope = "{request.param}"\n[spend]\nmax_usd_per_prompt = 1')


def use_up(session):
    assert not session.call(write("first")).denied
    assert session.step(model="cent", input=100).command == "allow"
    return session.end()


def is_fresh(session):
    fresh = [not session.call(write("second")).denied, session.step().command == "allow"]
    assert len(set(fresh)) == 1
    return fresh[0]


def subagent(rig, kind="task", **declared):
    return Session(rig, "child", parent="root", **declared).prompt(kind)


@pytest.mark.parametrize(("kind", "fresh"), [("person", True), ("schedule", True), ("task", False), ("other", False)])
def test_a_person_or_a_schedule_begins_a_prompt(rig, kind, fresh):
    assert is_fresh(use_up(rig.session()).prompt(kind)) == fresh


@pytest.mark.parametrize(("kind", "declared"), [("task", TELLS_TASKS), ("person", {})], ids=["task", "released bridge"])
def test_a_subagent_joins_the_new_prompt_when_it_is_given_work(rig, kind, declared):
    root = rig.session()
    child = use_up(subagent(rig, kind, **declared))
    assert not is_fresh(child.prompt(kind))

    root.end().prompt()
    assert not is_fresh(child.end().begin())
    assert is_fresh(child.end().prompt(kind))
    child.step(model="cent", input=100)
    assert root.step().command == "stop"


def test_a_message_typed_in_a_subagents_view_is_a_prompt_of_its_own(rig):
    root = rig.session()
    child = use_up(subagent(rig, **TELLS_TASKS))
    assert is_fresh(child.prompt("person"))
    child.step(model="cent", input=100)

    assert root.step().command == "stop"
    assert root.end().prompt().step().command == "allow"


def test_earlier_turns_that_come_late_are_charged_and_leave_the_running_one_alone(rig):
    before = rig.session()
    before.step(model="cent", input=10)
    late = [before.event(wire.ModelDone, model="cent", input=20), before.event(wire.TurnEnd, reason="completed")]
    before.turn = 2
    late += [
        before.event(wire.TurnStart),
        before.event(wire.Message, kind="person"),
        call := before.question(write("x")),
    ]
    call.expired = True
    late += [before.event(wire.ToolDone, call=call.call, outcome="ok", unchecked=True)]
    late += [before.event(wire.ModelDone, model="cent", input=40), before.event(wire.TurnEnd, reason="completed")]
    rig.now += 1000
    now = before.prompt()
    assert [(turn.reason, turn.incomplete) for turn in rig.turns()] == [("interrupted", True)]

    for event in late:
        rig.send(event)
        rig.restart()
    assert not now.call(write("a")).denied
    assert now.call(write("b")).denied
    now.step(model="cent", input=5)
    now.end()
    found = [(turn.turn, turn.tokens.total, turn.unchecked, turn.incomplete) for turn in rig.turns()]
    assert found == [(1, 30, 0, False), (2, 40, 1, False), (3, 5, 0, False)]


def test_a_turn_that_goes_on_after_a_dead_process_began_the_next_keeps_its_steps_and_calls(rig):
    session = rig.session()
    session.step(model="cent", input=10)
    session.prompt().end("interrupted")
    session.turn, rig.now = 1, rig.now + 1000

    session.step(model="cent", input=20)
    session.call(write("a"))
    session.end()

    assert [(turn.turn, turn.tokens.total, turn.tool_calls) for turn in rig.turns()] == [(1, 30, 1), (2, 0, 0)]


def test_a_late_call_does_not_count_in_the_running_turn_although_the_clock_was_put_back(rig):
    session = rig.session()
    call = session.question(write("x"), expired=True)
    done = session.event(wire.ToolDone, call=call.call, outcome="ok", unchecked=True)
    session.end("interrupted")
    rig.now -= 600_000
    session.prompt()

    rig.send(call, done)
    session.end()

    assert [turn.tool_calls for turn in rig.turns() if turn.turn == 2] == [0]


def test_a_dead_processs_last_turn_does_not_displace_the_running_one_although_the_clock_was_put_back(rig):
    session = rig.session().end()
    session.turn = 2
    late = [
        session.event(wire.TurnStart, source="dead", place=1),
        session.event(wire.ModelDone, source="dead", place=2, model="cent", input=20),
        session.event(wire.TurnEnd, reason="interrupted"),
    ]
    rig.now -= 600_000
    session.prompt().step(model="cent", input=5)

    rig.send(*late)
    session.step(model="cent", input=5)
    session.end()

    found = sorted((turn.turn, turn.tokens.total, turn.reason) for turn in rig.turns())
    assert found[1:] == [(2, 20, "interrupted"), (3, 10, "completed")]


def test_a_process_that_counts_turns_from_one_again_is_followed(rig):
    session = rig.session().end().prompt().end()
    session.turn, rig.now = 1, rig.now + 1000

    session.send(wire.TurnStart, source="new", place=1)
    session.send(wire.Message, source="new", place=2, kind="person")
    rig.send(gone=["sidecar/bridge"])

    assert [turn.turn for turn in rig.turns() if turn.reason == "interrupted"] == [1]


def test_a_bridge_that_came_back_and_went_for_good_leaves_all_its_calls_on_record(rig):
    session = rig.session()
    session.step(input=1)
    rig.send(gone=["sidecar/bridge"])
    session.step(input=9)
    rig.send(gone=["sidecar/bridge"])
    assert [(turn.tokens.total, turn.incomplete) for turn in rig.turns()] == [(10, True)]
