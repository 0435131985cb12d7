"""Kills a save, an undo, a redo and a pruning before each operation that writes, one after the other."""

import os
import signal
import sys
import traceback
from itertools import count

import pytest

from sidecar.host.workspace.checkpoints.prune import prune
from sidecar.host.workspace.checkpoints.store import Store
from tests.checkpoints.project import Project

WRITING = {"open", "write", "flush", "__exit__", "replace", "unlink", "mkdir", "rmdir", "chmod", "symlink", "link"}
START = "mkdir -m 700 d; echo 1 >a; echo 2 >d/b; echo 3 >c; chmod 600 c; ln -s a l; "
IN_GIT = "git init -q --template=; git add a"
DAMAGE = "echo agent >a; rm -r c d l; mkdir c; echo new >c/n; echo file >d"

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def killed(point, work, *arguments, **options):
    """Does some work in a child that gets SIGKILL at that operation. Returns False if it was done before."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)
    points = count()

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in WRITING:
            owner = function.__module__ or type(function.__self__).__module__
            if owner in ("posix", "io", "_io") and next(points) == point:
                os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.setprofile(watch)
        work(*arguments, **options)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def projects(tmp_path, start=START, **limits):
    for point in count():
        project = Project(tmp_path / str(point), **limits)
        project.sh(start)
        yield point, project


@pytest.mark.parametrize("when", ["before", "after"])
def test_after_a_kill_in_a_save_the_next_one_is_whole(when, tmp_path):
    for point, project in projects(tmp_path, START + IN_GIT):
        first, prompt, checkpoints = project.state(), project.begin(), project.checkpoints
        hit = when == "before" and killed(point, checkpoints.before, prompt, "call")
        assert project.state() == first
        assert checkpoints.before(prompt, "call").ok
        project.sh(DAMAGE)
        hit = hit or (when == "after" and killed(point, checkpoints.after, prompt, "call"))
        checkpoints.end_prompt(prompt)

        assert not project.restore("undo", prompt).left
        assert project.state() == first, point
        if not hit:
            break
    assert point > 15


@pytest.mark.parametrize("interrupted", ["undo", "redo"])
@pytest.mark.parametrize("then", ["undo", "redo"])
def test_after_a_kill_in_an_undo_or_a_redo_either_one_finishes_it(interrupted, then, tmp_path):
    for point, project in projects(tmp_path):
        states = {"undo": project.state()}
        prompt = project.agent(DAMAGE)
        states["redo"] = project.state()
        if interrupted == "redo":
            project.restore("undo", prompt)

        hit = killed(point, project.restore, interrupted, prompt)

        assert project.state()[b"a"] in [state[b"a"] for state in states.values()]
        for kind in (then, *(states.keys() - {then})):
            assert not project.restore(kind, prompt).left, (point, kind)
            assert project.state() == states[kind], (point, kind)
        if not hit:
            break
    assert point > 25


def test_a_kill_in_a_forced_undo_does_not_lose_the_person_s_edit(tmp_path):
    for point, project in projects(tmp_path, "echo 1 >a"):
        prompt = project.agent("echo agent >a")
        project.sh("echo person >a")

        hit = killed(point, project.restore, "undo", prompt, force=True)

        project.restore("undo", prompt, force=True)
        project.restore("redo", prompt)
        assert project.sh("ls -A; cat a") == "a\nperson\n", point
        if not hit:
            break
    assert point > 10


def test_a_kill_in_pruning_loses_nothing_of_a_prompt_that_is_kept(tmp_path):
    for point, project in projects(tmp_path, START + IN_GIT):
        project.agent("echo old >c")
        first, prompt = project.state(), project.agent(DAMAGE + "; rm -rf .git")
        os.utime(Store.all(project.data)[0].journals()[0].file, (0, 0))

        hit = killed(point, prune, project.data, project.limits)

        prune(project.data, project.limits)
        project.restore("undo", prompt)
        assert project.state() == first, point
        if not hit:
            break
    assert point > 10
