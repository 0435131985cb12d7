"""`sidecar exec` around the real dsh, with no earlier install."""

import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.throwaway import QUIET_PATCH
from sidecar.demo.tools import read, subagent, write
from sidecar.job.ending import Ending
from sidecar.protocol.live import JobSummary
from tests.support.dsh import DSH
from tests.support.waiting import after, free_port, has_ended, until

# A reply of the scripted model costs a cent.
SETTINGS = "[bridge]\ndeadline_ms = 30000\n[prices.models.deepseek-flash]\ninput = 100\noutput = 0\n"


@pytest.fixture
def job(sidecar, dsh, tmp_path):
    sidecar.configure(SETTINGS)

    def start(prompt, *flags, **options):
        command = [*sidecar.command, "exec", "--summary", tmp_path / f"{prompt}.json", *map(str, flags), "--"]
        command += [DSH, "headless", "--patch", QUIET_PATCH, prompt]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=dsh.workspace, env=sidecar.env | dsh.env, **pipes | options)

    def finish(process):
        process.out, process.err = process.communicate(timeout=170)
        process.summary = json.loads((tmp_path / f"{process.args[-1]}.json").read_text() or "{}")
        assert process.summary.get("exitStatus") == process.returncode, process.err
        return process

    def run(prompt, *flags):
        return finish(start(prompt, *flags))

    run.start, run.finish = start, finish
    yield run
    if not sidecar.running and (lock := sidecar.home / "daemon.lock").exists():
        pid = int(lock.read_text())
        until(lambda: has_ended(pid), "the jobs' daemon to end")


def reads():
    return (calls(read(f"f{n}")) for n in range(20))


def test_a_job_that_succeeds_passes_its_output_on_and_is_in_the_ledger(job, sidecar, model):
    done = job(model.script("fine", [calls(write("a")), Reply("All done.")]))

    assert (done.returncode, done.out) == (0, "All done.\n")
    served = len(model.served)
    assert (
        done.err.splitlines()[-1] == f"sidecar: about $0.0{served}, 1 turn, {served * 120} tokens, no denials; exit 0."
    )
    assert (done.summary["costUsd"], done.summary["outcome"]) == (served / 100, "ok")
    assert [turn["job"] for turn in sidecar.json("turns")] == [done.summary["job"]]
    assert not (sidecar.dsh_home / "cordis.patch.yml").exists()


def test_each_way_of_falling_short_has_its_exit_status(job, sidecar, model):
    sidecar.cli("install")
    sidecar.start()
    patch = (sidecar.dsh_home / "cordis.patch.yml").read_bytes()
    model.script("helper", reads())

    capped = job(model.script("capped", [calls(subagent("helper")), *reads()]), "--max-usd", "0.06")
    assert (capped.returncode, capped.summary["outcome"]) == (90, "cap")
    assert 0.06 <= capped.summary["costUsd"] <= 0.08
    assert "sidecar exec --set spend.max_usd_per_job=" in capped.err

    limits = ("--set", "budget.max_files=2", "--set", "budget.max_mutations=2")
    short = job(model.script("short", [calls(*map(write, "abc"))]), *limits)
    assert (short.returncode, short.summary["denials"], short.summary["commandStatus"]) == (91, {"budget": 1}, 0)
    assert "`sidecar exec --set budget.max_files=4 --set budget.max_mutations=4`" in short.err
    assert "sidecar exec" not in str(model.requests[-1]["messages"])

    stuck = job(model.script("stuck", [calls(read("gone"))] * 20))
    assert (stuck.returncode, stuck.summary["stops"]) == (91, {"stop": 1})
    assert "Run the job again to go on." in stuck.err

    pieces = [Reply(f"part {n}", cut_off=True) for n in range(5)]
    assert job(model.script("cut", pieces), "--set", "continue.min_interval_ms=0").returncode == 92

    failed = job(model.script("failed", [Reply(status=401)]))
    assert (failed.returncode, failed.summary["failure"], failed.summary["outcome"]) == (1, "AUTH", "failed")
    assert (sidecar.dsh_home / "cordis.patch.yml").read_bytes() == patch


def test_a_job_whose_daemon_died_says_so_and_is_still_charged_in_full(job, sidecar, model):
    sidecar.start()
    done = job(model.script("alone", [after(sidecar.kill, calls(write("a"))), calls(write("b"))]))

    assert (done.returncode, done.summary["unguarded"], done.out) == (93, True, "done\n")
    assert done.summary["tokens"] == 120 * len(model.served)


def test_a_jobs_cap_holds_with_caps_switched_off_and_one_that_cannot_count_fails_the_job(job, sidecar, model):
    sidecar.configure(f"{SETTINGS}[spend]\nenabled = false\n[notify]\nurls = ['json://127.0.0.1:{free_port()}']")
    capped = job(model.script("capped", reads()), "--max-usd", "0.03")
    assert capped.returncode == 90
    assert "not delivered yet; exit 90" in capped.err

    ending = Ending("j", 0, JobSummary(unpriced=True), "", capped=True)
    assert (ending.cause()[0], "no price" in ending.line(), ending.fields()["unguarded"]) == (93, True, True)
    assert replace(ending, capped=False).cause() == (0, "")


def test_a_signal_reaches_the_command(job, model):
    asked, ended = threading.Event(), threading.Event()
    process = job.start(model.script("hung", [after(lambda: (asked.set(), ended.wait()), Reply("late"))]))
    try:
        until(asked.is_set, "the model call", process=process)
        process.send_signal(signal.SIGTERM)
        assert job.finish(process).summary["turns"] == 1
    finally:
        ended.set()
    assert "late" not in process.out


def test_ten_jobs_at_once_share_one_daemon_and_each_keeps_its_own_cap(job, sidecar, model):
    model.aside = Reply("A title", usage={"input_tokens": 0, "output_tokens": 1})

    def spend(cents):
        return job(model.script(f"job {cents}", reads()), "--max-usd", cents / 100)

    with ThreadPoolExecutor(10) as pool:
        done = list(pool.map(spend, range(1, 11)))
    assert [(each.returncode, each.summary["costUsd"]) for each in done] == [(90, n / 100) for n in range(1, 11)]
    assert len(sidecar.json("turns")) == 10


@pytest.mark.parametrize(
    ("flags", "command", "status", "said"),
    [
        ((), ["sh", "-c", "cat; exit 7"], 7, "exit 7."),
        ((), ["true"], 93, "no bridge was loaded"),
        ((), ["no-such-program"], 127, "cannot run 'no-such-program'"),
        (("--set", "budget.max_filez=3"), ["true"], 1, "max_files"),
        (("--set", "spend.max_usd_per_day=99"), ["true"], 1, "The command was not started"),
        (("--summary", "/dev/null/x"), ["true"], 1, "cannot write it"),
        (("--max-usd", "1,5"), ["true"], 2, "is not an amount of dollars"),
    ],
)
def test_other_commands_and_bad_flags(job, sidecar, flags, command, status, said):
    done = sidecar.cli("exec", *flags, "--", *command, check=False, input="typed")
    assert (done.returncode, done.stdout) == (status, "typed" if status == 7 else "")
    assert said in done.stderr
