"""Random trees, changed at random by an agent and a person, then undone and redone."""

import os
import random
import shutil
import stat
from contextlib import suppress

import pytest

from sidecar.host.workspace.checkpoints.records import parents
from tests.checkpoints.project import Project

SEEDS = int(os.environ.get("SEEDS", "36"))
NAMES = ("a", "b", "c.txt", "d e", "名", ".env", "x.log", "-n\n")


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def place(project, chance):
    """A path whose folders are real ones."""
    path = project.root
    for _ in range(chance.choice((0, 0, 1, 1, 2))):
        path /= chance.choice(NAMES[:3])
        if path.is_symlink() or not path.is_dir():
            remove(path)
            path.mkdir()
    return path / chance.choice(NAMES)


def change(project, chance, times):
    for _ in range(times):
        path, how = place(project, chance), chance.random()
        regular = path.is_file() and not path.is_symlink()
        if how < 0.5:
            if not regular:
                remove(path)
            path.write_bytes(chance.choice((b"", b"a\r\nb\n", chance.randbytes(8), chance.randbytes(8))))
        elif how < 0.65:
            remove(path)
        elif how < 0.72:
            remove(path)
            path.symlink_to(chance.choice(("a", "../b", "nowhere")))
        elif how < 0.8:
            remove(path)
            path.mkdir(chance.choice((0o700, 0o755)))
        elif how < 0.9 and regular:
            path.chmod(chance.choice((0o600, 0o644, 0o755)))
        else:
            with suppress(OSError):
                path.rename(place(project, chance))


def differing(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def is_folder(entry):
    return bool(entry) and stat.S_ISDIR(entry[0])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_undo_takes_back_the_agent_s_changes_alone_and_redo_returns(seed, tmp_path):
    chance, project = random.Random(seed), Project(tmp_path)
    change(project, chance, 25)
    if seed % 3:
        project.sh("git init -q; printf '.env\\n*.log\\n' >.gitignore; echo '* text' >.gitattributes; git add .")
        change(project, chance, 4)
    with_person, prompt = seed % 4 > 0, project.begin()
    wanted, agents = project.state(), {}

    def note_the_person_s(state, paths):
        wanted.update(
            {path: state.get(path) for path in paths if path not in agents or state.get(path) != agents[path]}
        )

    for _ in range(chance.randint(1, 4)):
        before = project.state()
        with project.call(prompt):
            change(project, chance, chance.randint(1, 6))
        after = project.state()
        note_the_person_s(before, touched := differing(before, after))
        agents |= {path: after.get(path) for path in touched}
        change(project, chance, with_person * chance.randint(0, 3))
    project.checkpoints.end_prompt(prompt)
    last, repository = project.state(), project.state(".git")
    note_the_person_s(last, wanted.keys() | last.keys())

    done = project.restore("undo", prompt)

    now = project.state()
    # The person may have put something into a folder of the agent's, or something else in the place of a folder.
    homeless = {path for path in wanted if wanted[path] and not all(is_folder(wanted.get(p)) for p in parents(path))}
    holders = {parent for path in homeless for parent in parents(path)}
    assert with_person or not (homeless or done.left)
    for path in differing(now, wanted):
        assert path in homeless | holders
        assert is_folder(now.get(path)) or now.get(path) == last.get(path)
        assert is_folder(now.get(path)) or path in {each.path for each in done.left} or path not in agents
    assert all(now.get(path) == last[path] for path in last if last[path] == wanted[path])

    project.restore("redo", prompt)
    assert project.state() == last
    project.restore("undo", prompt, force=True)
    project.restore("redo", prompt)
    assert (project.state(), project.state(".git")) == (last, repository)
