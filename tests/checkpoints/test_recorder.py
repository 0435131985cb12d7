"""What the recorder finds around real commands: the files to charge, lost work, and what could not come back."""

import os
import subprocess
import time

import pytest

from policies.tools import Tool
from sidecar.host.workspace.recorder import Request, record
from sidecar.protocol.checkpoints import CheckpointSettings
from tests.support.repository import make_files

SHELL = Tool("shell", command="command")
SETUP = """
git init -qb main; printf '*.db\\nbuild/\\n' > .gitignore; git add .; git commit -qm first
git switch -qc other; echo other > a.md; echo new > new.md; git add .; git commit -qm second; git switch -q main
echo stashed > b.md; git stash -q; echo mine > notes.md; head -c 20000 /dev/zero > data.db
"""


class Project:
    """A repository with a branch, a stash, an uncommitted edit and a file that is too large to save."""

    def __init__(self, home):
        self.home, self.root, self.calls = home, home / "project", 0
        make_files(self.root, "a.md", "b.md", "notes.md", "src/c.py")
        make_files(home, "documents/letter.md")
        self.shell(SETUP)
        time.sleep(0.02)  # file times are coarser than the clock
        self.ask("prompt")

    def shell(self, command):
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")
        subprocess.run(["bash", "-ec", command], cwd=self.root, env=os.environ | dates, check=True)

    def ask(self, op, command=""):
        settings = CheckpointSettings(max_file_mb=0.01)
        session = {"session": "s", "root": "s", "workspace": str(self.root), "harness": "test", "pid": os.getpid()}
        call = {"call": str(self.calls), "writer": SHELL, "text": {"command": command}}
        return record(self.home / "data", Request(op=op, settings=settings, **session, **call))

    def run(self, command):
        self.calls += 1
        assert self.ask("before", command).saved
        self.shell(command)
        return self.ask("after")

    def losses(self, command):
        return [(loss.cause, loss.path) for loss in self.ask("before", command).losses]


@pytest.fixture
def project(tmp_path, monkeypatch):
    home = tmp_path.resolve()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    (home / ".gitconfig").write_text("[user]\nname = test\nemail = test@localhost\n")
    return Project(home)


def replace_git(project, monkeypatch, script):
    (folder := project.home / "bin").mkdir()
    (folder / "git").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("command", "charged"),
    [
        ("git switch -q other", []),
        ("git merge -q --no-ff other -m merged", []),
        ("git pull -q . other", []),
        ("git stash -q", []),
        ("git stash pop -q", []),
        ("git commit -qam work", []),
        ("mkdir build; echo x > build/out; echo x > log.db", []),
        ("git mv src lib", ["lib/c.py"]),
        ("ls ?.md | xargs rm", ["a.md", "b.md"]),
        ("git switch -q other; echo more >> new.md", ["new.md"]),
    ],
)
def test_only_the_agents_own_changes_are_charged(project, command, charged):
    reply = project.run(command)

    assert [event["paths"] for event in reply.changes] == [charged]
    assert reply.tell == []


def test_only_what_nothing_can_bring_back_is_a_loss(project):
    expected = {
        "git reset --hard; git clean -fd; rm -r src *.md": [],
        "git clean -fdx": [("too_large", "data.db")],
        "rm *.db": [("too_large", "data.db")],
        "echo > data.db": [("too_large", "data.db")],
        "find . -name '*.db' -delete": [("too_large", "data.db")],
        "rm -r ~/documents": [("outside", str(project.home / "documents"))],
        "rm -r .git": [("commits", ".git")],
        "git branch -D other": [("commits", "other")],
        "git stash drop": [("stash", "stash@{0}")],
    }

    assert {command: project.losses(command) for command in expected} == expected


def test_what_the_agent_made_itself_or_pushed_is_no_loss(project):
    time.sleep(0.02)
    project.run("head -c 20000 /dev/zero > own.db; mkdir ~/own; echo x > ~/own/file")
    project.run("git update-ref refs/remotes/origin/other other")

    assert project.losses("rm -r own.db ~/own; git branch -D other") == []


def test_discarding_a_persons_edit_names_the_undo_command(project):
    reply = project.run("git reset -q --hard; rm a.md")

    (event,), (told,) = reply.changes, reply.tell
    assert event["discarded"] == ["notes.md"]
    assert f"`sidecar undo {event['undo']}`" in told


def test_with_git_broken_a_delete_is_charged_and_not_taken_for_lost_work(project, monkeypatch):
    replace_git(project, monkeypatch, "exit 128")

    reply = project.run("rm -r src")

    assert ([event["paths"] for event in reply.changes], reply.tell) == ([["src/c.py"]], [])


def test_a_command_that_only_reads_takes_no_checkpoint(project, monkeypatch):
    replace_git(project, monkeypatch, f"touch {project.home}/ran")

    reply = project.ask("before", "cat a.md | grep x; git status")

    assert reply.only_reads and not reply.saved and not (project.home / "ran").exists()


@pytest.mark.parametrize("cause", ["home folder", "git is not installed"])
def test_a_tree_that_cannot_be_saved_is_told_of_once_and_reports_no_changes(project, monkeypatch, cause):
    if cause == "home folder":
        project.root = project.home
    else:
        monkeypatch.setenv("PATH", "/nonexistent")

    first, after, second = project.ask("before", "make"), project.ask("after"), project.ask("before", "make")

    assert not first.saved and cause in first.tell[0] and "cannot be undone" in first.tell[0]
    assert (after.changes, after.tell, second.tell) == ([], [], [])
