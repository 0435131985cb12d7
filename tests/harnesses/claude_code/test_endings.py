"""How Claude Code ends at a stop or a provider's fault, however it was started."""

import json
import subprocess
import time

from tests.harnesses.checks import PRICES, guard
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.sidecar import PATIENT
from tests.support.waiting import until


def test_a_wait_that_is_too_long_fails_the_run_alone_and_as_a_job(claude, folder):
    sidecar = guard(claude)
    later = [Step(status=429, headers={"retry-after": 10_800})]

    alone = claude.run(later)
    job = claude.run(later, wrapper=[*sidecar.command, "exec", "--summary", folder / "summary.json", "--"])

    assert (alone.returncode, job.returncode, len(claude.model.requests)) == (1, 1, 2)
    assert "asks to wait 3h" in alone.stderr
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["outcome"], summary["failure"]) == ("failed", "RATE_LIMIT")


def test_a_stop_fails_a_headless_goal_and_its_judge_is_not_paid(claude):
    sidecar = guard(claude, f"[spend]\nmax_usd_per_prompt = 0.15\n{PRICES}")
    claude.model.title = Step('{"ok": false, "reason": "not yet"}')

    run = claude.run(claude.writes(9), prompt="/goal write for ever")

    assert (run.returncode, "Stopped by dsh-sidecar" in run.stdout) == (1, True)
    assert [(turn["reason"], float(turn["costUsd"])) for turn in sidecar.turns(1)] == [("stopped", 0.2)]


def test_a_person_s_stop_fails_a_headless_run_and_a_cap_forbids_a_compaction(claude):
    sidecar = guard(claude, f"[spend]\nmax_usd_per_prompt = 5\n{PRICES}")
    process = claude.start([Step(calls=[claude.shell("touch begun; sleep 600")])])
    until((claude.workspace / "begun").exists, process=process)
    sidecar.ask("stop", all=True)
    assert finish(process).returncode == 1

    full = claude.run([*claude.writes(2), Step(calls=[claude.read("0.txt")], usage={"input": 975_000})])

    assert (full.returncode, len(claude.model.requests)) == (1, 4)
    assert [turn["stoppedBy"] for turn in sidecar.turns(2)] == ["person", "spend"]


def test_a_reply_that_breaks_off_after_a_whole_block_is_tried_again_and_a_log_of_both_streams_says_so(claude):
    sidecar = guard(claude, "[resume]\nfirst_wait_ms = 50")
    broken = Step(
        "Let me look.", calls=[claude.shell("true")], error={"type": "overloaded_error", "message": "Overloaded"}
    )
    log = claude.home / "run.log"

    run = claude.run([broken, Step("All done.")], wrapper=["sh", "-c", '"$@" > "$0" 2>&1', log])

    assert (run.returncode, log.read_text().splitlines()[0]) == (0, "All done.")
    assert "dsh-sidecar: the provider failed" in log.read_text()
    assert [(turn["reason"], turn["resumes"], turn["estimated"]) for turn in sidecar.turns(1)] == [
        ("completed", 1, True)
    ]


def test_the_terminal_ends_a_goal_at_a_stop_and_arms_its_own_resume_at_a_usage_limit(claude):
    sidecar = guard(claude, f"[spend]\nmax_usd_per_prompt = 0.15\n{PRICES}")
    claude.subscribe()
    judged = []
    claude.model.title = Step('{"ok": false, "reason": "not yet"}', usage={"input": 0}, before=lambda: judged.append(1))
    claude.model.script([*claude.writes(2), claude.usage_limit(int(time.time()) + 10_800)])
    terminal = claude.terminal()

    terminal.type("/goal write for ever")
    terminal.wait_for("Stopped by dsh-sidecar")
    assert sidecar.turns(1)[0]["reason"] == "stopped"
    assert len(judged) <= 1  # the title
    terminal.type("go on")

    terminal.wait_for("set to continue automatically")
    assert (sidecar.turns(2)[1]["reason"], sidecar.turns(2)[1]["failure"]) == ("error", "RATE_LIMIT")


def test_an_editor_s_session_waits_out_a_limit_is_capped_and_takes_the_next_message(claude):
    sidecar = guard(claude, f"[resume]\nfirst_wait_ms = 50\n[spend]\nmax_usd_per_prompt = 0.15\n{PRICES}")
    claude.subscribe()
    claude.model.script([claude.usage_limit(int(time.time()) + 1), *claude.writes(2), Step("done")])
    streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    command = [claude.binary, *streams, "--setting-sources=user,project,local", *claude.allow]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = claude.env | {"CLAUDE_CODE_ENTRYPOINT": "claude-vscode"}

    with subprocess.Popen(command, env=environment, cwd=claude.workspace, **pipes) as editor:

        def send(text):
            print(json.dumps({"type": "user", "message": {"role": "user", "content": text}}), file=editor.stdin)
            editor.stdin.flush()
            return next(message for message in map(json.loads, editor.stdout) if message["type"] == "result")

        stopped, answered = send("first"), send("second")

    assert (stopped["is_error"], "Stopped by dsh-sidecar" in stopped["result"]) == (True, True)
    assert (answered["is_error"], answered["result"]) == (False, "done")
    assert [(turn["reason"], turn["prompt"]) for turn in sidecar.turns(2)] == [("stopped", 1), ("completed", 2)]


def test_exec_caps_a_run_that_skips_the_person_s_settings_and_refuses_one_that_loads_no_mod(claude):
    claude.sidecar.configure(f"{PRICES}\n{PATIENT}")
    job = [*claude.sidecar.command, "exec", "--max-usd", "0.15", "--"]

    for flags in (["--restricted"], ["--setting-sources", "project"]):
        assert claude.run(claude.writes(9), *flags, wrapper=job).returncode == 90
    direct = claude.run(claude.writes(9), "--bare", wrapper=[*job, "timeout", "140"])
    scripted = claude.run(claude.writes(9), "--safe-mode", wrapper=[*job, "sh", "-c", 'claude "$@"; true'])

    assert (direct.returncode, scripted.returncode, len(claude.model.requests)) == (1, 93, 4)
    assert "with --bare" in direct.stderr
    assert "with --safe-mode" in scripted.stderr
