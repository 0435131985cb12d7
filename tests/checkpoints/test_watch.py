"""The save before a command skips untouched folders, and still takes no edit of a person's for the agent's."""

import os
import sys

import pytest

from sidecar.host.workspace.checkpoints.watch import watch_of
from tests.checkpoints.project import Project

EDITS = {
    "in place": "echo mine >> a/b/file",
    "by a rename": "echo mine > ../new && mv ../new a/b/file",
    "a deletion": "rm a/b/file",
    "a mode": "chmod 600 a/b/file",
    "through a hard link": "echo mine >> ../link",
    "a folder replaced": "mv a ../away && mkdir -p a/b && echo mine > a/b/file",
    "the tree replaced": "cd .. && mv project away && cp -a away project && echo mine >> project/a/b/file",
    "after an overflow": "yes 'other/one other/two' | head -9000 | xargs touch; echo mine >> a/b/file",
}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.sh("git init -q && mkdir -p a/b linked other && echo 1 > a/b/file && echo 1 > linked/file")
    project.sh("ln linked/file ../link && touch other/one other/two")
    project.agent("true")
    return project


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_undo_keeps_what_a_person_did_while_the_model_thought(project, edit):
    project.sh(edit)
    theirs = project.state()
    prompt = project.agent("echo agent > a/b/file && echo agent > linked/file")
    project.restore("undo", prompt)
    assert project.state() == theirs


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")
def test_the_save_before_a_command_reads_only_the_folders_that_may_have_changed(project, monkeypatch):
    assert watch_of(project.checkpoints.store.folder, project.root)
    project.sh("echo mine >> other/one")
    opened, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *more, **named: opened.append(path) or real(path, *more, **named))
    assert project.checkpoints.before(project.begin(), "call").ok
    folders = {name for name in ("a", "a/b", "linked", "other") if os.fsencode(project.root / name) in opened}
    assert folders == {"linked", "other"}
