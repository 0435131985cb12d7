"""What the recorder finds around real commands: the files to charge, lost work, and what could not come back."""

import os
import subprocess
import time

import pytest

from policies.tools import Tool
from sidecar.host.workspace.checkpoints import Checkpoints, Prompt, review, undo
from sidecar.host.workspace.recorder import START_SLACK_S, Request, record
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

    def ask(self, op, command="", **more):
        settings = CheckpointSettings(max_file_mb=0.01)
        session = {"session": "s", "root": "s", "workspace": str(self.root), "harness": "test", "pid": os.getpid()}
        call = {"call": str(self.calls), "writer": SHELL, "text": {"command": command}}
        return record(self.home / "data", Request(op=op, settings=settings, **session, **call | more))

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


@pytest.mark.parametrize(
    "command", ["git reset -q --hard; rm a.md", "git show HEAD:notes.md > notes.md; echo x > a.md"]
)
def test_discarding_a_persons_edit_names_the_undo_command(project, command):
    reply = project.run(command)

    (event,), (told,) = reply.changes, reply.tell
    assert event["discarded"] == ["notes.md"]
    assert f"`sidecar undo {event['undo']}`" in told


@pytest.mark.parametrize("script", ["rm -rf .git .gitignore *", 'rm -rf "$PWD"'])
def test_a_script_that_deletes_the_repository_too_has_discarded_all_of_the_persons_files(project, script):
    (project.home / "clean.sh").write_text(script)
    project.run("echo x > own.md")

    (event,) = project.run("sh ~/clean.sh").changes

    assert event["discarded"] == [".gitignore", "a.md", "b.md", "notes.md", "src/c.py"]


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


def undo_all(project):
    project.ask("end")
    prompt = review.find(project.home / "data", project.root, "s", CheckpointSettings())
    request = undo.Request("undo")
    undo.carry_out(prompt, request, undo.preview(prompt, request))


@pytest.mark.parametrize("looks", [False, True])
def test_what_a_person_changes_during_an_approval_is_not_the_call_s(project, looks):
    project.ask("before", "make")
    project.ask("wait")
    project.shell("echo person > a.md; echo person > mine.md" + "; rm b.md; echo person > src/c.py" * looks)
    if looks:
        project.ask("wait")
    time.sleep(0.02)
    began = time.time()
    time.sleep(0.02)
    project.shell("echo agent > src/c.py; mv src lib")

    reply = project.ask("after", ran_at=began + START_SLACK_S)
    undo_all(project)

    assert [sorted(event["paths"]) for event in reply.changes] == [["lib/c.py", "src/c.py"]]
    files = {str(file.relative_to(project.root)): file.read_text() for file in project.root.rglob("[abcm]*.[mp][dy]")}
    kept = {"src/c.py": "person\n"} if looks else {"src/c.py": "x", "b.md": "x"}
    assert files == {"a.md": "person\n", "mine.md": "person\n"} | kept


@pytest.mark.parametrize("ending", ["after", "end", "prompt"])
def test_undo_leaves_what_changed_if_it_is_not_known_when_an_approved_call_ran(project, ending):
    project.ask("before", "make")
    project.ask("wait")
    project.shell("echo somebody > a.md")
    first = review.find(project.home / "data", project.root, "s", CheckpointSettings())

    project.ask(ending)
    project.ask("end")

    first.catch_up()
    plan = undo.preview(first, undo.Request("undo"))
    assert (plan.actions, [each.path for each in plan.left]) == ([], [b"a.md"])


def test_a_call_that_waits_for_approval_takes_no_change_from_one_that_runs(project):
    project.ask("before", "make", call="runs")
    project.ask("before", "make", call="waits")
    project.ask("wait", call="waits")
    project.shell("echo agent > a.md")
    project.ask("wait", call="waits")

    waited = project.ask("after", call="waits", ran_at=time.time() + 60)

    assert [event["paths"] for event in waited.changes + project.ask("after", call="runs").changes] == [[], ["a.md"]]


def test_a_script_in_git_s_place_that_hangs_does_not_hold_a_call_past_the_time_limit(project, monkeypatch):
    replace_git(project, monkeypatch, "sleep 60; exit 1")
    began = time.monotonic()

    saved = Checkpoints(project.home / "data", project.root, CheckpointSettings(), timeout_s=1).before(Prompt("p"), "1")

    assert not saved.ok and "takes too long" in saved.notice
    assert time.monotonic() - began < 50
