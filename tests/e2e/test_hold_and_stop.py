"""A person's hand on running work: a step held at a cap, `sidecar stop` and `sidecar status`."""

import itertools
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import read, subagent, write
from tests.e2e.test_resume import DOWN, QUICK, states
from tests.e2e.test_spend import PRICES, costing
from tests.releases.conftest import old_bridge as old_bridge
from tests.releases.release import FOLDER, Release
from tests.support.dsh import CANCEL_PATCH, denied, shown, stop_message
from tests.support.waiting import after, until

WAITING = f'{PRICES}[spend]\nat_cap = "wait"\n'
PERSON = """
import { existsSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'

export const inject = ['tools']

export function apply(ctx) {
  async function file(agent, name) {
    while (!existsSync(`${agent.session.header.cwd}/${name}`)) await setTimeout(20)
  }
  ctx.on('tools/pre-execute', (exec, next) => (exec.name === 'write' ? { kind: 'ask', reason: 'Write?' } : next()))
  ctx.on('approval/request', ({ agent }) => file(agent, 'approve').then(() => 'allowed-once'), { prepend: true })
  ctx.on('user-questions/request', ({ agent }) => file(agent, 'answer').then(() => ({ answers: [] })))
  ctx.on('tools/execute', async ({ name, agent }, next) => {
    if (name !== 'write') return next()
    await file(agent, 'finish')
    await ctx.get('userQuestions').ask({ agent, questions: [{ id: 'q', question: 'Sure?' }] })
    return next()
  })
}
"""


@pytest.fixture
def hang():
    """A step that the model never finishes. `hang.reached` counts the requests that it holds."""
    over = threading.Event()

    def step(request):
        step.reached += 1
        over.wait()
        return Reply("too late")

    step.reached = 0
    yield step
    over.set()


def in_background(work, *args):
    return ThreadPoolExecutor().submit(work, *args)


def until_held(guard, times):
    def held():
        return [d["status"] for d in guard.decisions() if d["command"] == "hold"] == ["applied"] * times

    until(held, f"hold {times}")


def test_a_held_step_goes_on_after_a_grant_and_a_raised_cap_and_outlasts_the_daemon(guard, dsh, model):
    guard.configure(f"{WAITING}max_usd_per_prompt = 1")
    session = dsh.sdk([CANCEL_PATCH]).start_session()
    run = in_background(session.run, model.script("work", [costing(100, write(name)) for name in "abc"]))

    until_held(guard, 1)
    assert states(guard) == ["held"] and len(model.requests) == 1
    guard.cli("allow", session.id, "--usd", "0.5")
    until_held(guard, 2)
    guard.stop()
    guard.start()
    assert states(guard) == ["held"] and len(model.requests) == 2
    guard.configure(f"{WAITING}max_usd_per_prompt = 2.5")
    until_held(guard, 3)
    (dsh.workspace / "cancel").touch()

    texts = [text for text in shown(run.result(60)) if text.startswith("Held by dsh-sidecar: spend cap reached")]
    assert len(texts) == len(model.requests) == 3
    [turn] = guard.turns(1)
    assert (turn["reason"], turn["modelCalls"], turn["estimated"], turn["gap"]) == ("aborted", 3, False, False)


def test_a_held_step_goes_on_at_midnight(sidecar, dsh, model, tmp_path):
    def write_zone(name, offset):
        header = b"TZif" + bytes(16) + struct.pack(">6l", 0, 0, 0, 0, 1, 4)
        (tmp_path / name).write_bytes(header + struct.pack(">lbb", offset, 0, 0) + b"ABC\0")

    def offset_for(seconds_of_day):
        return seconds_of_day - int(time.time()) % 86_400

    def settings(zone):
        return f'timezone = "{zone}"\n{WAITING}max_usd_per_day = 1'

    sidecar.cli("install")
    sidecar.patient = True
    noon = offset_for(43_200)
    write_zone("Noon", noon)
    sidecar.configure(settings("Noon"))
    sidecar.start(env={"PYTHONTZPATH": str(tmp_path)})
    run = in_background(dsh.headless, model.script("work", [costing(100, write("a")), costing(1, text="finished")]))
    until_held(sidecar, 1)

    midnight = int(time.time()) + 4
    write_zone("Late", noon + 86_400 - (midnight + noon) % 86_400)
    sidecar.configure(settings("Late"))
    done = run.result(60)
    assert (done.returncode, done.stdout) == (0, "finished\n")
    assert done.stderr.count("Held by dsh-sidecar") == 1 and "wait until tomorrow" in done.stderr
    assert sidecar.turns(1)[0]["at"] >= midnight * 1000


def test_stop_ends_a_hung_turn_with_its_subagents_and_its_goal(guard, dsh, model, hang):
    tasks = [subagent(model.script(name, itertools.repeat(hang))) for name in ("left", "right")]
    goal = calls(("create_goal", {"objective": "Never finish"}))
    session = dsh.sdk().start_session()
    run = in_background(session.run, model.script("work", [goal, calls(*tasks), hang]))
    until(lambda: hang.reached == 3, "three hung requests")
    assert states(guard) == ["model"]

    guard.cli("stop", session.id)
    assert "Stopped" in shown(run.result(60))[0]
    guard.turns(3)
    until(lambda: not states(guard), "the end of every turn")
    assert {(turn["reason"], turn["stoppedBy"]) for turn in guard.turns()} == {("stopped", "person")}
    assert len(model.requests) == 5

    assert session.run(model.script("again", [Reply("afresh")])).final_response == "afresh"
    assert not states(guard) and len(model.requests) == 6


def test_status_shows_a_wait_for_approval_a_tool_and_a_question(guard, dsh, model):
    run = in_background(dsh.sdk([dsh.plugin("person", PERSON)]).run, model.script("work", [calls(write("a"))]))
    for state, way_on in (("approval", "approve"), ("tool", "finish"), ("approval", "answer")):
        until(lambda state=state: states(guard) == [state], state)
        (dsh.workspace / way_on).touch()
    assert run.result(60).finish_reason == "completed" and (dsh.workspace / "a").exists()


@pytest.mark.parametrize("release", [Release(FOLDER / "baa813b")], ids=str, scope="session")
def test_the_released_bridge_gets_no_command_that_it_does_not_know(sidecar, dsh, model, old_bridge):
    sidecar.patient = True
    sidecar.configure(f'{QUICK}{PRICES}[spend]\nat_cap = "wait"\nmax_usd_per_prompt = 1\n[budget]\nmax_files = 1')
    old_bridge.install(sidecar)
    sidecar.start()
    session = dsh.sdk().start_session()

    capped = session.run(model.script("spend", [costing(100, write("a"), write("b"))]))
    assert denied(capped) == [False, True] and "spend cap reached" in stop_message(capped)
    assert session.run(model.script("fail", itertools.repeat(DOWN))).finish_reason == "error"
    stop = after(lambda: sidecar.cli("stop", session.id), costing(1, write("c"), read("a")))
    stopped = session.run(model.script("go on", [stop]))
    assert denied(stopped) == [True, True] and "Stopped" in stop_message(stopped)

    assert [path.name for path in dsh.workspace.iterdir()] == ["a"]
    assert [turn["reason"] for turn in sidecar.turns(3)] == ["stopped", "error", "stopped"]
    assert {d["command"] for d in sidecar.decisions()} <= {"deny", "notice", "stop", "alert"}
