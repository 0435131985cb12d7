import pytest

from sidecar.days import now_ms
from sidecar.demo.model import calls
from sidecar.demo.tools import bash, write
from tests.support.dsh import denied
from tests.support.waiting import until


def test_a_pause_stops_the_guarding_but_not_the_metering_survives_a_restart_and_ends(guard, dsh, model):
    guard.configure("[budget]\nmax_files = 1")
    session = dsh.sdk().start_session()

    def write_two(name):
        return denied(session.run(model.script(name, [calls(write(f"{name}1"), write(f"{name}2"))])))

    assert "paused until `sidecar resume`" in guard.cli("pause").stdout
    assert write_two("paused") == [False, False]
    guard.turns(1)

    guard.kill()
    guard.start()
    [daemon] = [finding for finding in guard.json("doctor", "--quick") if finding["check"] == "daemon"]
    assert (daemon["status"], "paused" in daemon["detail"], "sidecar resume" in daemon["remedy"]) == (
        "warn",
        True,
        True,
    )
    assert "paused" in guard.cli("service", "status", env={"PATH": ""}, check=False).stdout
    assert write_two("restarted") == [False, False]

    assert guard.cli("resume").stdout == "The daemon is guarding.\n"
    assert write_two("resumed") == [False, True]

    guard.cli("pause", "--for", "1s")
    until(lambda: len(guard.logged("resumed")) == 2, "the pause to end")
    assert write_two("lapsed") == [False, True]

    turns = guard.turns(4)
    assert [turn["denials"] for turn in turns] == [{}, {}, {"budget": 1}, {"budget": 1}]
    assert [turn["toolCalls"] for turn in turns] == [2, 2, 1, 1]
    assert all(row["tokens"] == 240 for row in guard.sql("SELECT tokens FROM turns"))


def test_a_duration_may_have_several_parts(sidecar):
    sidecar.start()
    for text, ms in {"1h30m": 5_400_000, "1.5H": 5_400_000, "2d 10s": 172_810_000, "2w": 1_209_600_000}.items():
        before = now_ms()
        sidecar.cli("pause", "--for", text)
        assert before <= sidecar.ask("ping")["status"]["paused_until"] - ms <= now_ms()


@pytest.mark.parametrize("text", ["30", "0s", "5ms", "367d", "-1h"])
def test_a_bad_duration_is_refused_with_examples(sidecar, text):
    refused = sidecar.cli("pause", f"--for={text}", check=False)

    assert refused.returncode == 2
    assert "such as 90s, 30m" in refused.stderr


@pytest.mark.parametrize("command", ["pause", "resume", "forget"])
def test_without_a_daemon_the_command_fails_and_says_so(sidecar, command):
    failed = sidecar.cli(command, check=False)

    assert failed.returncode == 1
    assert "needs a running daemon" in failed.stderr


def test_a_slow_command_may_run_again_once_its_project_is_forgotten(sandbox, guard, dsh, model, tmp_path):
    guard.configure("[guards]\nslow_learn_ms = 1000\nslow_block_ms = 1000")
    session = dsh.sdk().start_session()

    def sleep(prompt):
        return denied(session.run(model.script(prompt, [calls(bash("timeout 1.1 tail -f /dev/null || true"))])))

    assert sleep("learn") == [False]
    assert "No command is known as slow" in guard.cli("forget", "--project", tmp_path / "other").stdout
    assert sleep("known") == [True]
    assert "Forgot 1 slow command in" in guard.cli("forget", "--project", "../workspace/", cwd=dsh.workspace).stdout
    assert sleep("forgotten") == [False]
    assert guard.cli("forget").stdout == "Forgot 1 slow command.\n"
