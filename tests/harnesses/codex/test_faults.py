"""Codex's hooks through restarts of the gateway, an upgrade of Python and an oversized call."""

import shutil
import sys
import threading
from pathlib import Path

from tests.harnesses.checks import PRICES, failures, guard, held_session, served, tokens
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.waiting import until


def test_each_call_counts_once_wherever_the_daemon_is_killed(codex):
    codex.mode = "direct"
    sidecar, missed = guard(codex), codex.sidecar.home / "gateway/codex/missed"
    steps = [Step(calls=[codex.shell(f"echo {n}.{m}") for m in range(4)]) for n in range(15)]
    copies = codex.home / "copies"

    def restart_and_send_the_missed_twice():
        shutil.copytree(missed, copies)
        sidecar.start()
        until(lambda: not any(missed.iterdir()), "the missed events")
        sidecar.kill()
        shutil.copytree(copies, missed, dirs_exist_ok=True)
        sidecar.start()

    steps[2].before, steps[5].before = sidecar.kill, restart_and_send_the_missed_twice
    steps[8].calls[0] = codex.shell("touch begun; until test -e restarted; do sleep 0.1; done")
    steps[8].calls[0][1]["yield_time_ms"] = 30_000
    process = codex.start([*steps, Step("done")])
    until((codex.workspace / "begun").exists, process=process, timeout=120)
    sidecar.kill()
    sidecar.start()
    (codex.workspace / "restarted").touch()
    finish(process)

    (turn,) = until(lambda: [turn for turn in sidecar.turns() if turn["reason"] == "completed"], "the turn's end")
    assert (turn["toolCalls"], tokens([turn])) == (60, served(codex.model))


def test_a_prompt_that_is_held_through_a_restart_counts_once(codex):
    sidecar = guard(codex, f'[spend]\nmax_usd_per_day = 0.05\nat_cap = "wait"\n{PRICES}')
    codex.run([Step("done")])
    process = codex.start([Step("done")])
    session = held_session(sidecar)

    sidecar.kill()
    sidecar.configure(PRICES)
    sidecar.start()

    assert finish(process).stdout.strip() == "done"
    (turn,) = until(lambda: [t for t in sidecar.turns() if t["session"] == session and t["reason"] == "completed"])
    assert turn["prompt"] == 1


def test_codex_stays_guarded_when_the_python_that_installed_its_hook_is_gone(codex):
    sidecar = guard(codex, "[budget]\nmax_files = 1")
    launcher = sidecar.home / "gateway/codex/sidecar_hook.sh"
    for python in (str(Path(sys.executable).resolve()), sys.executable):
        assert python not in (codex.config_folder / "hooks.json").read_text()
        launcher.write_text(launcher.read_text().replace(f" {python} ", f" {codex.home}/upgraded-away "))
    assert launcher.read_text().count("upgraded-away") == 2

    codex.run([*codex.writes(2), Step("done")])

    assert (codex.files(), failures(sidecar)) == (["0.txt"], "")


def test_a_command_of_20_mb_is_refused_and_leaves_another_session_guarded(codex):
    codex.mode = "direct"
    sidecar, refused = guard(codex), threading.Event()
    writes = codex.writes(14)
    writes[2].before = lambda: refused.wait(90)
    large = [Step(calls=[codex.shell("touch ran; true " + "a" * 20_000_000)]), Step("done", before=refused.set)]

    writer = codex.start([*writes, Step("done")], LARGE=large)
    until(lambda: len(codex.model.requests) == 3, process=writer)
    other = finish(codex.start(writes[3:], prompt="LARGE", LARGE=large))
    runs = other.stderr + finish(writer).stderr

    assert (len(codex.files()), (codex.workspace / "ran").exists()) == (12, False)
    assert ("too much to check" in runs, "not guarding" in runs) == (True, False)
    assert [turn["unchecked"] for turn in sidecar.turns(2)] == [0, 0]


def test_a_call_whose_hooks_were_both_killed_is_mended_from_the_log(codex):
    sidecar = guard(codex, "[harness_logs]\ninterval_ms = 500")
    launcher = sidecar.home / "gateway/codex/sidecar_hook.sh"
    whole = launcher.read_text()
    steps = [*(Step(calls=[codex.shell(command)]) for command in ("ls", "pwd", "id")), Step("done")]
    steps[1].before = lambda: launcher.write_text("#!/bin/sh\nkill -9 $$\n")
    steps[2].before = lambda: launcher.write_text(whole)

    codex.run(steps)

    def figures():
        return [(turn["toolCalls"], turn["incomplete"], turn["mendedUsd"] is not None) for turn in sidecar.turns()]

    until(lambda: figures() == [(3, False, True)], "a mended record")
