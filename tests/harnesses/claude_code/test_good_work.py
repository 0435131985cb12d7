"""Claude Code's own files, a slow command that the model waits for, and a goal's rounds."""

import json

from tests.harnesses.checks import guard
from tests.harnesses.driver import KEY
from tests.harnesses.model import Step
from tests.support.sidecar import PATIENT


def test_a_plan_is_free_and_a_slow_suite_runs_again_with_a_long_timeout(claude):
    moved = claude.home / "elsewhere"
    moved.mkdir()
    claude.env["CLAUDE_CONFIG_DIR"] = claude.sidecar.env["CLAUDE_CONFIG_DIR"] = str(moved)
    sidecar = guard(claude, "[budget]\nmax_files = 1\n[guards]\nslow_learn_ms = 1000\nslow_block_ms = 1000")
    suite = {"command": "timeout 1.2 tail -f /dev/null || true"}
    calls = [("Bash", suite), claude.write(moved / "plans/a.md"), claude.write("fix.txt")]
    calls += [("Bash", suite | {"timeout": 300_000}), ("Bash", suite)]

    claude.run([*(Step(calls=[call]) for call in calls), Step("done")], "--add-dir", moved)

    assert (claude.files(), (moved / "plans/a.md").exists()) == (["fix.txt"], True)
    assert sidecar.turns(1)[0]["denials"] == {"slow": 1}
    lines = map(json.loads, sidecar.cli("replay", moved, "--json").stdout.splitlines())
    assert [line["policy"] for line in lines if line["command"] == "deny"] == ["slow"]


def test_each_round_of_a_goal_has_a_fresh_budget(claude):
    sidecar = guard(claude, "[budget]\nmax_files = 1")
    claude.model.title.text = '{"ok": false, "reason": "not yet"}'  # the judge, too, asks with no tools

    def met():
        claude.model.title.text = '{"ok": true, "reason": "met"}'

    first, second = claude.writes(2)
    claude.run([first, Step("round done"), second, Step("done", before=met)], prompt="/goal two files")

    assert (claude.files(), sidecar.turns(1)[0]["denials"]) == (["0.txt", "1.txt"], {})
    assert "deny" not in sidecar.cli("replay", claude.config_folder, "--json").stdout


def test_a_harness_that_the_agent_starts_itself_is_not_checked(claude):
    claude.sidecar.configure(PATIENT)
    inner = claude.shell(f"ANTHROPIC_API_KEY={KEY} claude -p 'INNER question'")
    wrapper = [*claude.sidecar.command, "exec", "--check", "echo >> ../runs", "--"]

    run = claude.run([Step(calls=[inner]), Step("done")], wrapper=wrapper, INNER=[Step("an answer")])

    assert (run.returncode, claude.model.left("INNER"), (claude.home / "runs").read_text()) == (0, 0, "\n"), run.stderr
