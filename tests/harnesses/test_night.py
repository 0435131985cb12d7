"""Whole nights with the real harnesses, on a clock that the test sets."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from sidecar.days import from_iso
from tests.harnesses.checks import PRICES, served, tokens
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.model import Step
from tests.harnesses.test_checkpoints import commit
from tests.support.awake import Inhibitor
from tests.support.machine import Clock
from tests.support.receiver import Receiver
from tests.support.repository import git
from tests.support.sidecar import PATIENT
from tests.support.waiting import until


@pytest.fixture
def agents(sidecar):
    with ExitStack() as stack:
        yield {name: stack.enter_context(driver(sidecar)) for name, driver in DRIVERS.items()}


@pytest.fixture
def inhibitor(agents, sidecar):
    return Inhibitor(sidecar.user_home / "bin")


@pytest.fixture
def receiver(network):
    with Receiver() as serving:
        yield serving


def guard_all(agents, sidecar, receiver, toml):
    sidecar.configure(f'{toml}\n[notify]\nurls = ["{receiver.url}"]\n{PRICES}\n{PATIENT}')
    for agent in agents.values():
        agent.install()
    sidecar.start()


def nights_alert(receiver):
    return until(lambda: [each for each in receiver.taken if each["title"].startswith("Night")], "the summary")[0]


def test_one_total_holds_over_all_harnesses_across_midnight_summer_time_and_a_crash(
    agents, sidecar, receiver, inhibitor, folder
):
    def set_clock(to):
        clock.shift(round(from_iso(to) / 1000 - time.time()))

    def restart():
        sidecar.kill()
        sidecar.start()

    def run(agent):
        steps = agent.writes(30)
        steps[2].before, steps[4].before = past_midnight.wait, crash.wait
        return agent.run(steps)

    clock = Clock(folder)
    for each in (sidecar, *agents.values()):
        each.env |= clock.env
    # Codex keeps the true time. The daemon takes a time that is ahead of its own for now, so the night is a past one.
    set_clock("2026-03-28T23:00+01:00")
    guard_all(agents, sidecar, receiver, 'timezone = "Europe/Berlin"\n[budget]\nmax_files = 99')
    past_midnight = threading.Barrier(len(agents), lambda: set_clock("2026-03-29T03:30+02:00"), 120)
    crash = threading.Barrier(len(agents), restart, 120)

    allowed = 6 * len(agents)
    began = sidecar.cli("night", "--usd", f"{allowed / 10}", "--until", "7:00").stdout
    with ThreadPoolExecutor(len(agents)) as pool:
        runs = list(pool.map(run, agents.values()))
    turns = sidecar.turns(len(agents))

    assert re.search("until Sun 07:00 CEST, in (7h0m|6h)", began)
    assert all("spent tonight" in each.stdout + each.stderr for each in runs)
    assert {turn["harness"]: turn["stoppedBy"] for turn in turns} == dict.fromkeys(DRIVERS, "night")
    steps = sum(len(agent.model.requests) for agent in agents.values())
    assert allowed <= steps <= allowed + sum(1 + agent.late_steps for agent in agents.values())
    until(lambda: inhibitor.holds, "the machine to be kept awake")

    recorded = round(sum(float(turn["costUsd"]) for turn in turns), 2)
    cut_short = sum(turn["estimated"] for turn in turns if agents[turn["harness"]].late_steps)  # a late request
    assert steps - cut_short <= round(recorded * 10) <= steps
    set_clock("2026-03-29T07:00:01+02:00")
    assert nights_alert(receiver)["title"].endswith(f" things need you, ${recorded:.2f}")
    lines = sidecar.json("summary")
    assert lines[-1]["costUsd"] == lines[0]["spentUsd"] == recorded
    assert sorted(line["harness"] for line in lines if line.get("kind") == "stopped") == sorted(DRIVERS)
    until(lambda: not inhibitor.holds, "the machine to be let go")


def test_the_summary_of_a_whole_night_agrees_with_the_ledger_and_the_model(
    agents, sidecar, receiver, inhibitor, folder
):
    clock = Clock(folder)
    sidecar.env |= clock.env
    settings = "[resume]\nfirst_wait_ms = 50\ngive_up_after_ms = 500\n[stop]\nafter_denials = 2"
    guard_all(agents, sidecar, receiver, settings)
    dsh, claude, codex = (agents[name] for name in ("dsh", "claude-code", "codex"))
    draft = codex.workspace / "draft.md"
    draft.write_text("committed")
    git(codex.workspace, "init")
    commit(codex.workspace)
    draft.write_text("an evening's work")
    claude.subscribe()
    limit = claude.usage_limit(0)

    def reach_limit():
        limit.headers = claude.usage_limit(int(time.time()) + 10).headers

    def cut_off_and_loop():
        dsh.run([Step("The first half", cut=True), Step("and the second.")])
        dsh.run([Step(calls=[dsh.shell("exit 3")]) for _ in range(20)])

    limit.before = reach_limit
    sidecar.cli("night", "--usd", "10")
    with ThreadPoolExecutor() as pool:
        job = [*sidecar.command, "exec", "--check", "test -f 1.txt", "--"]
        work = [
            pool.submit(cut_off_and_loop),
            pool.submit(claude.run, [claude.writes(1)[0], limit, claude.writes(2)[1], Step("done")], wrapper=job),
            pool.submit(codex.run, [Step(calls=[codex.shell("git checkout draft.md")]), Step("done")]),
        ]
        _, checked, _ = (each.result() for each in work)
    assert checked.returncode == 0, checked.stderr
    turns = sidecar.turns(5)
    clock.shift(8 * 3600)

    alert, lines = nights_alert(receiver), sidecar.json("summary")
    assert sidecar.cli("summary").stdout.count("sidecar undo ") == 1
    night, damage, loop, *prompts, total = lines
    assert [(need["kind"], need["harness"]) for need in (damage, loop)] == [("damage", "codex"), ("stopped", "dsh")]
    shown = ("harness", "outcome", "continuations", "resumes", "changedFiles")
    assert sorted(tuple(prompt[name] for name in shown) for prompt in prompts) == [
        ("claude-code", "finished, check passed", 0, 1, 2),
        ("codex", "finished", 0, 0, 1),
        ("dsh", "finished", 1, 0, 0),
        ("dsh", "stopped in a loop", 0, 0, 0),
    ]
    assert next(prompt for prompt in prompts if prompt["resumes"])["waitedMs"] >= 2000
    used = sum((served(agent.model) for agent in agents.values()), tokens([]))
    assert (tokens(turns), total["tokens"]) == (used, used.total())
    assert total["costUsd"] == night["spentUsd"] == used["input"] / 1000
    assert total["costUsd"] == pytest.approx(sum(float(turn["costUsd"]) for turn in turns))
    assert alert["title"] == f"Night over: 2 things need you, ${total['costUsd']:.2f}"
    assert sorted(each["title"] for each in receiver.taken if each is not alert) == [
        "claude-code: a turn has resumed",
        "claude-code: the job is finished",
        "codex: an agent discarded your changes",
        "dsh: a turn was stopped",
    ]

    sidecar.cli(*damage["commands"][-1].split()[1:], "--yes")
    assert draft.read_text() == "an evening's work"
    assert [line["kind"] for line in sidecar.json("summary") if line["type"] == "need"] == ["stopped"]
