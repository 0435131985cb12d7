"""Signals to `sidecar exec`, at each stage of a job."""

import json
import signal
import subprocess

import psutil
import pytest

from tests.support.waiting import until


@pytest.fixture
def start(sidecar, tmp_path):
    """Starts a job around a script, and waits until that runs. Its `read` ends when the job's input is closed."""
    sidecar.start()

    def start(script, *flags, launcher=()):
        command = [*launcher, *sidecar.command, "exec", "--summary", "summary.json", *flags, "--", "sh", "-c", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, cwd=tmp_path, env=sidecar.env, **pipes)
        assert process.stdout.readline() == "running\n"
        return process

    return start


def test_a_signal_that_comes_once_the_command_has_ended_leaves_its_status_and_the_summary(start, sidecar, tmp_path):
    job = start("echo running; read line; exit 7")
    sidecar.process.send_signal(signal.SIGSTOP)  # so the job cannot finish yet
    print(file=job.stdin, flush=True)
    until(lambda: not psutil.Process(job.pid).children(), "the command's end")

    job.terminate()
    sidecar.process.send_signal(signal.SIGCONT)

    job.communicate(timeout=60)
    assert (job.returncode, json.loads((tmp_path / "summary.json").read_text())["exitStatus"]) == (7, 7)


def test_no_check_is_started_after_a_signal_that_the_command_took_well(start, tmp_path):
    job = start("trap 'exit 0' TERM; echo running; while :; do sleep 0.1; done", "--check", "touch checked")

    job.terminate()

    job.communicate(timeout=60)
    assert job.returncode != 0 and not (tmp_path / "checked").exists()


def test_under_nohup_a_hangup_ends_neither_the_command_nor_its_check(start, tmp_path):
    job = start("echo running; read line; kill -HUP $$; echo alive", "--check", "touch checked", launcher=["nohup"])

    job.send_signal(signal.SIGHUP)

    assert job.communicate("\n", timeout=60)[0] == "alive\n"
    assert (tmp_path / "checked").exists()
