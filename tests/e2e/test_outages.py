import json
import signal
import socket
import sqlite3
import time
from contextlib import closing
from itertools import count

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, read, write
from tests.support.dsh import denied, events, outputs, said_by, stop_message
from tests.support.mosquitto import Mosquitto
from tests.support.sidecar import Sidecar
from tests.support.waiting import after, until

DENY = '[bridge]\non_failure = "deny"'
RESUMES_WITHIN_S = 2


def writes(*numbers):
    return calls(*(write(f"f{n}.txt") for n in numbers))


def warnings(result):
    return [notice for notice in said_by(result, "sidecar") if notice.startswith("dsh-sidecar")]


def bring_back(sidecar):
    """The wait is the promise under test: nothing else tells a bridge's reconnection from outside."""
    sidecar.start()
    time.sleep(RESUMES_WITHIN_S)


def kill_until_noticed(sidecar):
    """A reply with no call can end its turn before the bridge sees the socket close. Once it redials, it has."""
    sidecar.kill()
    with socket.create_server(("127.0.0.1", sidecar.port)) as listener:
        listener.settimeout(30)
        listener.accept()[0].close()


def test_a_kill_in_mid_turn_loses_no_count_and_guarding_resumes(broker, guard, dsh, model):
    steps = [
        writes(*range(6)),
        after(guard.kill, writes(*range(6, 11))),
        after(lambda: bring_back(guard), writes(11, 12)),
    ]
    result = dsh.sdk().run(model.script("scaffold", steps))

    assert denied(result) == [False] * 12 + [True]
    assert "files would reach 13/12" in outputs(result)[-1]
    [notice] = warnings(result)
    assert "Tool calls run unchecked" in notice
    [turn] = guard.turns(1)
    assert (turn["toolCalls"], turn["unchecked"], turn["modelCalls"], turn["gap"]) == (12, 5, 4, True)
    assert turn["tokens"]["total"] == 4 * 120


@pytest.mark.usual_deadline
def test_a_frozen_daemon_costs_a_turn_one_deadline(broker, guard, dsh, model):
    steps = [after(lambda: guard.process.send_signal(signal.SIGSTOP), writes(*range(8))), writes(8, 9, 10, 11)]
    result = dsh.sdk().run(model.script("scaffold", steps))
    guard.process.send_signal(signal.SIGCONT)

    assert denied(result) == [False] * 12
    [notice] = warnings(result)
    assert "did not answer within 1000 ms" in notice
    [turn] = guard.turns(1)
    assert (turn["toolCalls"], turn["unchecked"], turn["gap"]) == (12, 12, True)
    times = [event["time"] for event in result.events if event["type"] in ("tool/call", "tool/result")]
    assert 1000 <= times[-1] - times[0] < 12 * 1000 / 2


def test_dsh_that_starts_before_the_daemon_carries_on_says_so_and_is_then_guarded(sidecar, dsh, model):
    sidecar.cli("install")
    session = dsh.sdk().start_session()
    first = session.run(model.script("scaffold", [writes(*range(13))]))
    assert (denied(first), first.final_response) == ([False] * 13, "done")
    [notice] = warnings(first)
    assert notice.startswith("dsh-sidecar is not guarding: no connection to the broker")

    bring_back(sidecar)
    second = session.run(model.script("more", [writes(*range(20, 33))]))
    assert denied(second) == [False] * 12 + [True]
    assert not warnings(second)
    assert [turn["unchecked"] for turn in sidecar.turns(2)] == [13, 0]


def test_under_deny_with_no_daemon_a_model_that_keeps_trying_is_stopped(sidecar, dsh, model):
    sidecar.configure(DENY)
    sidecar.cli("install")
    session = dsh.sdk().start_session()
    first = session.run(model.script("insist", (calls(write("f.txt"), ("todo_write", {"todos": []})) for _ in count())))

    assert denied(first) == [True, False] * 5
    assert "on_failure is deny" in outputs(first)[0]
    assert "the last 5 model steps" in stop_message(first)
    assert "Tool calls are denied" in warnings(first)[0]

    cut_off = session.run(model.script("essay", [Reply("half", cut_off=True)]))
    assert [end["reason"]["kind"] for end in events(cut_off, "turn/end")] == ["max-tokens"]

    bring_back(sidecar)
    assert denied(session.run(model.script("again", [writes(0)]))) == [False]
    stopped, _, _ = sidecar.turns(3)
    assert (stopped["reason"], stopped["denials"], stopped["errors"]) == ("stopped", {"on_failure": 5}, 0)


def test_under_deny_a_kill_and_a_locked_store_deny_calls_until_they_pass(guard, dsh, model):
    guard.configure(DENY)
    harness = dsh.sdk()
    with closing(sqlite3.connect(guard.paths.store, check_same_thread=False)) as other:

        def unlock():
            other.rollback()
            until(lambda: guard.logged("store_recovered"))
            # The daemon logs that before its reply reaches the bridge.
            until(lambda: str(list(harness.client._stderr_lines)).count("the daemon answers again") == 2)

        steps = [
            after(guard.kill, writes(0)),
            after(lambda: bring_back(guard), writes(1)),
            after(lambda: other.execute("BEGIN IMMEDIATE"), writes(2)),
            after(unlock, writes(3)),
        ]
        result = harness.run(model.script("scaffold", steps))

    assert denied(result) == [True, False, True, False]
    assert "locked by another program" in outputs(result)[2]
    assert len(warnings(result)) == 2
    assert guard.turns(1)[0]["denials"] == {"on_failure": 2}


def test_a_session_with_notices_can_be_resumed(guard, dsh, model):
    first = dsh.sdk()
    session = first.start_session("kept")
    at_the_end = session.run(model.script("chat", [after(lambda: kill_until_noticed(guard), Reply("hello"))]))
    bring_back(guard)
    before_a_step = session.run(model.script("work", [after(guard.kill, writes(0))]))
    assert len(warnings(at_the_end)) == len(warnings(before_a_step)) == 1
    first.close()

    resumed = dsh.sdk().resume_session("kept").run(model.script("go on", [Reply("resumed")]))
    assert resumed.final_response == "resumed"
    assert str(model.requests[-1]["messages"]).count("dsh-sidecar is not guarding") == 3


def test_a_refused_login_is_named(guard, dsh, model):
    login = guard.dsh_home / "sidecar/bridge.json"
    login.write_text(json.dumps(json.loads(login.read_text()) | {"password": "an old one"}))
    result = dsh.sdk().run(model.script("scaffold", [writes(0)]))

    assert denied(result) == [False]
    assert "refused the login sidecar; run `sidecar install` again" in warnings(result)[0]


def test_an_event_of_an_unexpected_shape_is_reported_and_dsh_carries_on(guard, dsh, model):
    changed = dsh.plugin(
        "changed",
        """export function apply(ctx) {
          ctx.on('agent/pre-step', async (at, next) => {
            await ctx.waterfall('tools/pre-execute', { agent: at.agent, tool: 'write' }, () => ({ kind: 'allow' }))
            return next()
          })
        }""",
    )
    result = dsh.sdk([changed]).run(model.script("scaffold", [writes(0)]))

    assert (denied(result), result.final_response) == ([False], "done")
    [notice] = warnings(result)
    assert "does not understand this dsh: tools/pre-execute failed (no name or callId)" in notice


def test_a_5_mb_write_and_a_200_kb_command_are_ordinary_and_a_5_mb_command_is_not(sandbox, guard, dsh, model):
    guard.configure("[budget]\nmax_bytes = 10_000_000")
    ordinary = calls(write("big.txt", "0123456789" * 500_000), bash("true " + "x" * 200_000), read("big.txt"))
    session = dsh.sdk().start_session()
    assert not warnings(session.run(model.script("ordinary", [ordinary])))
    assert (dsh.workspace / "big.txt").stat().st_size == 5_000_000

    past = session.run(model.script("past the limit", [calls(bash("true " + "x" * 5_000_000), write("small.txt"))]))
    assert "more than 4 MiB" in warnings(past)[0]
    assert [(turn["toolCalls"], turn["unchecked"]) for turn in guard.turns(2)] == [(3, 0), (2, 1)]


@pytest.mark.parametrize("limit", ["message_size_limit", "max_packet_size"], ids=["in silence", "by hanging up"])
def test_a_broker_that_drops_a_long_frame_does_not_end_the_guarding(limit, tmp_path, dsh, model):
    with Mosquitto(tmp_path / "mosquitto", extra=f"{limit} 100000") as mosquitto, Sidecar(tmp_path, mosquitto) as guard:
        guard.cli("install")
        guard.start()
        session = dsh.sdk().start_session()
        session.run(model.script("long", [calls(("read", {"file_path": "x" * 200_000}))]))
        # A hang-up sends the bridge's will, which leaves the record of an interrupted turn for a while.
        [long] = until(lambda: [turn for turn in guard.turns() if turn["reason"] == "completed"])
        assert (long["toolCalls"], long["unchecked"], long["gap"]) == (1, 1, True)

        result = session.run(model.script("scaffold", [writes(*range(13))]))
        assert denied(result) == [False] * 12 + [True]
        assert "the broker drops long messages; raise its limit" in str(model.requests[-1]["messages"])
