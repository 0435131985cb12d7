import json
import os
import pty
import re
import shutil
import subprocess
import sys
from io import StringIO

import pytest

from sidecar import cli
from tests.checkpoints.project import Project

START = r"""
git init -q -b main; mkdir src empty node_modules
printf 'node_modules\n.env\n' > .gitignore; echo '*.txt text eol=crlf' > .gitattributes
echo one > src/a.py; echo two > src/b.py; printf 'a\r\nb\r\n' > dos.txt; printf '\0\1' > logo.png; ln -s src/a.py link
echo run > run.sh; chmod 750 run.sh; git add .; git commit -qm first
echo mine >> src/a.py; echo notes > notes.md; echo KEY=1 > .env; chmod 600 .env; echo x > node_modules/x.js
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path)
    monkeypatch.setenv("SIDECAR_HOME", str(made.data))
    monkeypatch.chdir(made.root)
    made.sh(START)
    return made


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*words, status=0, typed=""):
        monkeypatch.setattr(sys, "stdin", StringIO(typed))
        returned = cli.main(list(words))
        printed = "".join(capsys.readouterr())
        assert returned == status, printed
        return printed

    return run


def changes(run, *words):
    lines = [json.loads(line) for line in run("diff", "--json", *words).splitlines() if line.startswith("{")]
    return {line["path"]: line["change"] for line in lines}


def test_diff_shows_all_damage_undo_restores_each_byte_and_redo_returns(project, run):
    before = project.state()
    project.agent("git reset -q --hard; git clean -qfdx -e node_modules", "rm src/b.py link logo.png dos.txt; >n")
    after, repository = project.state(), project.state(".git")

    gone = dict.fromkeys((".env", "dos.txt", "link", "logo.png", "notes.md", "src/b.py"), "deleted")
    assert changes(run) == gone | {"n": "added", "src/a.py": "modified"}
    assert "--- a/src/a.py\n+++ b/src/a.py\n@@ -1,2 +1 @@\n one\n-mine\n" in run("diff")
    assert "modified src/a.py  +0 -1\n" in run("diff", "--stat")
    assert "restore  .env" in run("undo", "--dry-run")
    assert "add --yes" in run("undo", status=1)
    assert "Nothing was changed" in run("undo", typed="n\n", status=1)
    assert project.state() == after

    assert "sidecar redo" in run("undo", typed="y\n")
    assert project.state() == before
    assert "nothing to undo" in run("undo", "--yes")
    run("redo", "--yes")
    assert project.state() == after
    assert "nothing to redo" in run("redo", "--yes")
    assert project.state(".git") == repository


def test_a_file_that_somebody_changed_since_is_left_unless_forced_and_then_redo_has_it(project, run):
    project.agent("echo agent | tee src/a.py src/b.py")
    project.sh("echo person > src/a.py; echo other > other")

    assert "leave    src/a.py: somebody changed it since" in run("undo", "--yes")
    assert project.sh("cat src/a.py src/b.py other") == "person\ntwo\nother\n"
    run("undo", "--yes", "--force")
    assert project.sh("cat src/a.py") == "one\nmine\n"
    run("redo", "--yes")
    assert project.sh("cat src/a.py") == "person\n"


def test_a_prompt_a_path_and_a_call_narrow_it_from_any_folder(project, run, monkeypatch):
    first = project.agent("echo 1 > src/a.py", "echo 2 | tee src/a.py notes.md", "rm src/b.py")
    project.agent("true")
    monkeypatch.chdir("src")

    assert f"sidecar undo {first.id} b.py" in run("undo", "b.py")
    assert changes(run, first.id, ".") == {"src/a.py": "modified", "src/b.py": "deleted"}
    run("undo", first.id, "--yes", "b.py")
    assert project.sh("cat src/a.py src/b.py") == "2\ntwo\n"
    assert "   2  call-3  notes.md, src/a.py\n" in run("checkpoints", first.id)
    run("undo", "--yes", "--call", "call-3")
    assert project.sh("cat src/a.py notes.md") == "1\nnotes\n"
    run("undo", "--yes", first.id)
    assert project.sh("cat src/a.py") == "one\nmine\n"
    assert "neither a prompt nor a file" in run("undo", "--yes", "0badc0de", status=1)
    assert "has no call '9'" in run("undo", "--call", "9", status=1)
    assert "is outside" in run("diff", "/", status=1)


def test_undo_is_refused_while_the_prompt_runs_but_not_once_its_harness_died_in_a_call(project, run):
    before = project.state()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as harness:
        project.checkpoints.before(project.begin(pid=harness.pid), "call")
        project.sh("rm -r src")
        assert "still running" in run("undo", "--yes", status=1)
    run("undo", "--yes")
    assert project.state() == before


def test_the_git_commands_that_undo_names_take_back_commits_and_a_switch(project, run):
    before, status = project.state(), project.sh("git status -sb; git rev-parse HEAD")
    project.agent("echo x > src/b.py; git commit -qam two", "git switch -qc other; git rm -q run.sh; git commit -qm 3")

    printed = run("undo", "--yes")
    assert "moved the branch main" in printed
    project.sh("\n".join(re.findall(r"(?m)^  (git .*)", printed)))
    assert (project.state(), project.sh("git status -sb; git rev-parse HEAD")) == (before, status)


def test_the_git_command_drops_no_later_commit_and_resets_no_other_branch(project, run):
    project.agent("git commit -qam agent")
    project.sh("git switch -qc mine")
    assert " branch -f main " in run("diff", "--stat")

    project.sh("git switch -q main; git commit -q --allow-empty -m person")
    printed = run("undo", "--dry-run")
    assert "It has changed since" in printed
    assert "git -C" not in printed


def test_files_come_back_after_the_repository_was_deleted_also_in_a_nested_one_and_a_worktree(project, run):
    project.sh("git worktree add -q tree; git init -q inner; cd inner; echo i > i; git add i; git commit -qm i")
    before = project.state()
    project.agent("rm -rf .git inner src tree/src")

    assert "leave    .git" in run("undo", "--yes")
    assert project.state() == before


def test_a_file_over_the_limit_is_named_and_what_is_left_of_it_is_not_deleted(project, run):
    (project.root / "big").write_bytes(bytes(11 << 20))
    project.agent("mv big moved; rm notes.md; git init -q new")

    printed = run("undo", "--yes", "--force")

    assert "leave    big: no checkpoint holds" in printed
    assert "leave    moved: it may be a file that was too large to save, under a new name" in printed
    assert "leave    new/.git: undo deletes no repository" in printed
    assert project.sh("ls moved notes.md") == "moved\nnotes.md\n"


def test_undo_writes_through_no_link_that_took_a_folder_s_place(project, run):
    project.agent("rm src/b.py")
    project.sh("mv src ../outside; ln -s ../outside src")

    assert "leave    src/b.py" in run("undo", "--yes", "--force")
    assert project.sh("ls ../outside") == "a.py\n"


def test_of_two_agents_in_one_tree_undo_takes_back_only_what_is_surely_this_one_s(project, run):
    one, two = project.begin("one"), project.begin("two")
    with project.call(one):
        project.sh("echo 1 > only-one")
        with project.call(two, ["edit-of-two"]):
            project.sh("echo 2 > edit-of-two")
        with project.call(two):
            project.sh("echo 2 > either")
    project.checkpoints.end_prompt(one)

    assert "leave    either: somebody else may have" in run("undo", "--yes", one.id)
    assert project.sh("ls *it* o* 2>/dev/null || true") == "edit-of-two\neither\n"


def test_a_prompt_that_also_changed_another_tree_says_so(project, run, tmp_path, monkeypatch):
    prompt, other = project.agent("rm notes.md"), Project(tmp_path, "other")
    with other.call(prompt):
        other.sh("echo new > new")

    assert f"It also changed {other.root}" in run("undo", "--yes")
    monkeypatch.chdir(other.root)
    assert changes(run, prompt.id) == {"new": "added"}


def test_on_a_full_disk_a_save_fails_openly_and_undo_changes_nothing(project, run, monkeypatch):
    project.agent("echo agent > notes.md")
    prompt, usage = project.begin(), shutil.disk_usage(".")
    project.sh("echo more >> notes.md")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))

    first, second = (project.checkpoints.before(prompt, call) for call in "12")
    project.checkpoints.end_prompt(prompt)

    assert (first.ok, "the disk is full" in first.notice, second.ok, second.notice) == (False, True, False, "")
    assert "What 2 calls changed was not recorded, because the disk is full" in run("diff")
    earlier = re.search(r"sidecar undo (\w+)", run("undo"))[1]
    assert "nothing was changed" in run("undo", earlier, "--force", "--yes", status=1)
    assert project.sh("cat notes.md") == "agent\nmore\n"


def test_names_and_content_cannot_act_on_the_terminal(project, run):
    project.agent(r"""printf '\033[2J\n\351\n' > "$(printf 'a\033[31m\nb\351')" """)
    for words in (["diff"], ["diff", "--json"], ["undo", "--yes"]):
        assert "\x1b" not in (printed := run(*words))
        assert "xe9" in printed


def test_at_a_terminal_diff_is_in_colour_and_goes_through_the_pager(project, tmp_path):
    project.agent("echo three > src/b.py")
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    env |= {"PAGER": "cat > ../paged", "TERM": "xterm"}
    subprocess.run([sys.executable, "-m", "sidecar", "diff"], stdout=theirs, env=env, check=True)
    os.close(ours)
    os.close(theirs)
    assert "\x1b[31m-two\x1b[m\n\x1b[32m+three\x1b[m\n" in (tmp_path / "paged").read_text()


def test_checkpoints_are_private_are_listed_with_their_disk_use_and_can_be_cleared(project, run):
    prompt = project.agent("rm -r src")
    assert not (project.data / "checkpoints").stat().st_mode & 0o077
    assert re.search(rf"1 prompt, \d+ KB\n  {prompt.id} .* src/a.py, src/b.py", run("checkpoints"))
    assert json.loads(run("checkpoints", "--json"))["changedFiles"] == 2

    assert "Deleted" in run("checkpoints", "--clear")
    assert "no checkpoints" in run("undo", status=1)
    project.sh("git fsck")


def test_an_agent_may_look_but_not_undo_redo_or_clear(project, run, monkeypatch):
    project.agent("rm -r src")
    after = project.state()
    monkeypatch.setenv("DSH_SHELL", "1")

    for words in ("undo --yes", "redo --yes", "checkpoints --clear --yes"):
        assert "only a person may" in run(*words.split(), status=1)
    assert "restore  src/a.py" in run("undo", "--dry-run")
    assert (project.state(), len(changes(run))) == (after, 2)


def test_what_the_person_has_staged_is_not_the_prompts_for_a_change_of_mode(project, run):
    project.sh("echo mine >> run.sh; git add run.sh")
    project.agent("chmod -x run.sh")

    assert "staged" not in run("undo", "--yes")


@pytest.mark.parametrize("own", ["", "notes.md\n"])
def test_a_staged_move_counts_once_and_the_command_that_undo_names_unstages_it_alone(project, run, own):
    project.sh("touch src/__init__.py; git add src; git commit -qm second" + "; git add notes.md" * bool(own))
    project.agent("git mv src 'l*b'")

    listed = run("diff", "--stat")
    assert listed.count("moved from src/") == 3 and "\n3 files changed" in listed
    printed = run("undo", "--yes")

    assert "changes to 6 files staged" in printed
    project.sh(re.search(r"(?m)^  (git -C .*)", printed)[1])
    assert project.sh("git diff --cached --name-only; git diff --name-only") == own
    assert "files staged" not in run("diff", "--stat")


def test_the_commands_work_in_a_folder_that_the_agent_has_deleted(project, run, monkeypatch):
    before = project.state()
    monkeypatch.chdir(project.root / "src")
    monkeypatch.setenv("PWD", str(project.root / "src"))
    project.agent("rm -r src")

    assert "src/a.py" in run("checkpoints")
    assert changes(run, "b.py") == {"src/b.py": "deleted"}
    run("undo", "--yes")

    assert project.state() == before
