"""Checkpoints around each real harness's calls: diff, undo, the budget and `[discard]`."""

import json
import os
import stat
import time

import pytest

from sidecar.host.workspace.recorder import START_SLACK_S
from tests.harnesses.checks import guard
from tests.harnesses.model import Step
from tests.support.repository import git, make_files
from tests.support.waiting import has_ended, until

DAMAGE = "git reset -q --hard; git clean -qfdx; rm -r src/*; sed -i s/x/y/ docs/*.md; chmod +x README"
DAMAGED = {
    ".env": "deleted",
    "README": "modified",
    "docs/a.md": "modified",
    "docs/b.md": "modified",
    "draft.txt": "deleted",
    "link": "deleted",
    "notes.md": "modified",
    "src/a.py": "deleted",
    "src/deep/b.py": "deleted",
}


def make_project(root):
    """A repository with a person's uncommitted work in it."""
    make_files(root, "README", "notes.md", "docs/a.md", "docs/b.md", "src/a.py", "src/deep/b.py")
    (root / ".gitignore").write_text(".env\n*.db\nbuild/\n")
    git(root, "init", "-b", "main")
    commit(root)
    (root / "notes.md").write_bytes(b"my edit\r\n\xff")
    (root / "draft.txt").write_text("not added yet")
    (root / ".env").write_text("TOKEN=1")
    (root / ".env").chmod(0o600)
    (root / "link").symlink_to("README")


def commit(root):
    git(root, "add", ".")
    git(root, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "work")


def contents(root):
    def content(path):
        return os.fspath(path.readlink()) if path.is_symlink() else path.is_file() and path.read_bytes()

    paths = (path for path in root.rglob("*") if ".git" not in path.parts)
    return {str(path.relative_to(root)): (stat.filemode(path.lstat().st_mode), content(path)) for path in paths}


def diff(agent):
    lines = agent.sidecar.cli("diff", "--json", cwd=agent.workspace).stdout.splitlines()
    return {file["path"]: file["change"] for file in map(json.loads, lines)}


def undo(agent, **options):
    return agent.sidecar.cli("undo", "--yes", cwd=agent.workspace, **options)


def shell(agent, command, **options):
    return Step(calls=[agent.shell(command)], **options)


@pytest.mark.parametrize("daemon", ["running", "killed"])
def test_damage_is_shown_in_full_and_undone_byte_for_byte(agent, daemon):
    root, sidecar = agent.workspace, guard(agent, "[budget]\nmax_files = 50")
    make_project(root)
    before, refusals = contents(root), []

    def a_person_edits():
        (root / "mine.md").write_text("meanwhile")
        refusals.append(undo(agent, check=False))

    steps = [
        Step(calls=[agent.write("gone.txt")]),
        shell(agent, DAMAGE, before=sidecar.kill if daemon == "killed" else lambda: None),
        Step(calls=[agent.write("new.txt")], before=a_person_edits),
        *agent.delegate("helper"),
        Step("done"),
    ]
    run = agent.run(steps, helper=[shell(agent, "echo x > $(echo sub).txt"), Step("done")])

    assert run.returncode == 0, run.stderr
    assert refusals[0].returncode == 1 and "still" in refusals[0].stderr
    assert run.stderr.count("discarded changes that you had not committed, in 3 files") == 1, run.stderr
    assert diff(agent) == DAMAGED | {"new.txt": "added", "sub.txt": "added"}
    undo(agent)
    assert (root / "mine.md").read_text() == "meanwhile"
    (root / "mine.md").unlink()
    assert contents(root) == before

    if daemon == "killed":
        sidecar.start()
    until(lambda: sorted(turn["changedFiles"] for turn in sidecar.turns()) == [1, 10], "the changed files")
    (alert,) = [each for each in sidecar.decisions() if each["command"] == "alert"]
    assert alert["policy"] == "discard" and "draft.txt" in alert["text"]


def test_the_budget_counts_true_changes_and_only_what_cannot_come_back_is_kept_from_a_command(agent):
    root, sidecar = agent.workspace, guard(agent, "[budget]\nmax_files = 3\n[checkpoints]\nmax_file_mb = 0.01")
    make_project(root)
    git(root, "switch", "-c", "other")
    make_files(root, *(f"many/{n}.md" for n in range(20)))
    commit(root)
    git(root, "switch", "main")
    (root / "data.db").write_bytes(bytes(20_000))
    before = contents(root)
    steps = [
        shell(agent, "git clean -fdx"),
        shell(agent, "git switch -q other && mkdir build && for n in 1 2 3 4; do echo x > build/$n; done"),
        shell(agent, "mv docs manual"),
        Step(calls=[agent.write("third.txt")]),
        shell(agent, "find many -name '*.md' | xargs sed -i s/x/y/"),
        Step(calls=[agent.write("denied.txt")]),
        Step("done"),
    ]

    run = agent.run(steps)

    assert (root / "data.db").exists() and agent.files() == ["draft.txt", "third.txt"]
    (turn,) = sidecar.turns(1)
    assert (turn["denials"], turn["changedFiles"]) == ({"discard": 1, "budget": 1}, 23)
    assert run.stderr.count("ran past the change budget: files reached 23/3") == 1 + agent.prints_denials
    command = run.stderr.partition("`sidecar undo ")[2].partition("`")[0]
    undone = sidecar.cli("undo", command, "--yes", cwd=root)
    assert {path: content for path, content in contents(root).items() if not path.startswith("build")} == before
    assert "symbolic-ref HEAD refs/heads/main" in undone.stdout


@pytest.mark.needs("terminal")
def test_a_turn_that_is_interrupted_fails_or_is_stopped_is_undone_with_the_harness_still_open(agent):
    root, sidecar = agent.workspace, guard(agent)
    make_project(root)
    before = contents(root)
    agent.model.script([shell(agent, "rm -r src; sleep 600"), *[shell(agent, "sleep 600")] * 9])
    terminal = agent.terminal()
    terminal.type("first prompt")
    until(lambda: not (root / "src").exists(), "the command")

    agent.interrupt(terminal)

    until(lambda: undo(agent, check=False).returncode == 0, "the prompt to end")
    assert contents(root) == before
    until(lambda: [turn["changedFiles"] for turn in sidecar.turns()] == [2], "the changed files")

    agent.model.script([shell(agent, "rm -r docs"), *[Step(status=400)] * 9])
    terminal.type("second prompt")
    assert sidecar.turns(2)[1]["reason"] == "error" and not (root / "docs").exists()
    assert "cannot take checkpoints" not in terminal.screen()
    until(lambda: undo(agent, check=False).returncode == 0, "the failed prompt to end")
    assert contents(root) == before

    agent.model.script([shell(agent, "echo $$ > .git/pid; rm README; sleep 600; :"), *[shell(agent, "sleep 600")] * 9])
    terminal.type("third prompt")
    until(lambda: not (root / "README").exists(), "the command")
    command = int((root / ".git/pid").read_text())
    sidecar.cli("stop")
    until(lambda: has_ended(command), "the command to end")
    until(lambda: undo(agent, check=False).returncode == 0, "the stopped prompt to end")
    assert contents(root) == before


def test_a_job_gets_checkpoints_and_what_its_background_command_changed_is_not_lost(agent):
    root, sidecar = agent.workspace, agent.sidecar
    make_project(root)
    sidecar.configure("[bridge]\ndeadline_ms = 20000")
    sidecar.start()

    def let_it_write():
        (root / ".git/go").touch()
        until((root / "late.txt").exists, "the background command")

    later = "until test -e .git/go; do sleep 0.1; done; touch late.txt"
    tool, arguments = agent.shell(later)
    if flag := tool in agent.traits.tools and agent.traits.tools[tool].background:
        started = Step(calls=[(tool, arguments | {flag: True})])
    else:
        started = shell(agent, f"setsid sh -c '{later}' </dev/null >/dev/null 2>&1 & sleep 0.2")
    steps = [shell(agent, "rm src/a.py"), started, Step("done", before=let_it_write)]
    run = agent.run(steps, wrapper=(*sidecar.command, "exec", "--"))

    assert run.returncode == 0, run.stderr
    assert diff(agent) == {"src/a.py": "deleted", "late.txt": "added"}
    until(lambda: sum(turn["changedFiles"] for turn in sidecar.turns()) == 2, "the changed files")


def test_where_no_checkpoint_can_be_taken_the_person_is_told_once_and_the_command_is_read(agent):
    make_project(agent.workspace)
    broken = agent.home / "bin/git"
    broken.write_text("#!/bin/sh\nexit 128\n")
    broken.chmod(0o755)
    sidecar = guard(agent, "[budget]\nmax_files = 3")
    (sidecar.home / "checkpoints").write_text("a file in the folder's place")

    writes = (shell(agent, f"echo x > {n}.txt") for n in range(2))
    run = agent.run([shell(agent, "rm -r src"), *writes, Step("done")])

    assert (run.returncode, agent.files()) == (0, ["0.txt", "draft.txt"])
    assert run.stderr.count("cannot be undone") == 1, run.stderr
    assert sidecar.turns(1)[0]["changedFiles"] == 3


def test_files_that_were_written_with_the_daemon_away_count_once_it_is_back(agent):
    sidecar = guard(agent, "[budget]\nmax_files = 3")
    steps = agent.writes(5)
    steps[0].before = sidecar.kill
    steps[2].before = lambda: wait_until_heard(sidecar.start())

    agent.run([*steps, Step("done")])

    assert agent.files() == ["0.txt", "1.txt", "2.txt"]


def wait_until_heard(sidecar):
    until(lambda: "2/3" in sidecar.cli("status").stdout, "the bridge to find the daemon")


def edit_during_an_approval(agent, call, flags, question):
    """A person edits, adds and deletes while `call` waits. It then changes the edited file too, and is undone."""
    root, sidecar = agent.workspace, guard(agent)
    make_project(root)
    agent.model.script([Step(calls=[call]), Step("all done")])
    terminal = agent.terminal(*flags)
    terminal.type("first prompt")
    terminal.wait_for(question)

    (root / "README").write_text("mine")
    (root / "src/mine.py").write_text("mine")
    (root / "draft.txt").unlink()
    mine = contents(root)
    edited = time.time()
    (store,) = (sidecar.home / "checkpoints").glob("*/")
    if agent.name == "codex":  # it has no hook for the answer, so the gateway looks meanwhile
        until(lambda: max(file.stat().st_mtime for file in store.glob("snapshot*")) > edited, "a look")
    time.sleep(2 * START_SLACK_S)
    terminal.tmux("send-keys", "Enter")

    sidecar.turns(1)
    assert diff(agent) == {"README": "modified", "src/a.py": "deleted"}
    until(lambda: undo(agent, check=False).returncode == 0, "the prompt to end")
    assert contents(root) == mine


APPROVED = "echo theirs >> README; rm src/a.py"


def test_an_edit_while_codex_waits_for_approval_stays_the_person_s(codex):
    arguments = {"cmd": APPROVED, "login": False, "sandbox_permissions": "require_escalated", "justification": "why"}
    flags = ("-a", "on-request", "-s", "read-only")
    script = ("exec", f"text(await tools.exec_command({json.dumps(arguments)}))")
    edit_during_an_approval(codex, script, flags, "Would you like to run")


def test_an_edit_while_claude_code_waits_for_approval_stays_the_person_s(claude):
    flags = ("--settings", json.dumps({"permissions": {"ask": ["Bash"]}}))
    edit_during_an_approval(claude, claude.shell(APPROVED), flags, "Do you want to proceed")
