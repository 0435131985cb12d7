"""Real bash runs each command in a scratch folder, and the reader must name the files that changed."""

import os
import subprocess
import sys

import pytest

from policies.shell import read
from tests.policies.shell_commands import HEREDOCS, MISSED, SEEN

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the commands use GNU options")

FIXTURES = ("a.txt", "b.txt", "with space.txt", "-dash", "src/x.py", "src/y.py", "src/deep/z.py", "docs/index.md")
LONG_AGO = 1_000_000_000


def snapshot(root):
    paths = [path for path in root.rglob("*") if ".git" not in path.parts and (path.is_symlink() or path.is_file())]
    stats = {str(path.relative_to(root)): path.lstat() for path in paths}
    return {name: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}


def run(command, root):
    """What the reader finds in the command, and the files that bash changes. `@ROOT@` is the scratch folder."""
    for name in FIXTURES:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old\nline\n")
        os.utime(path, (LONG_AGO, LONG_AGO))
    command = command.replace("@ROOT@", str(root))
    before = snapshot(root)
    env = {"PATH": os.environ["PATH"], "HOME": str(root), "LC_ALL": "C.UTF-8"}
    subprocess.run(["bash", "-c", command], cwd=root, env=env, input=b"", capture_output=True, timeout=30)
    after = snapshot(root)
    return read(command), {name for name in before | after if before.get(name) != after.get(name)}


def named(script, root):
    return sorted(path.removeprefix(f"{root}/") for path in script.writes)


@pytest.mark.parametrize("command", SEEN)
def test_names_exactly_the_files_that_bash_changes(command, tmp_path):
    script, changed = run(command, tmp_path)
    assert named(script, tmp_path) == sorted(changed)


@pytest.mark.parametrize("command", MISSED)
def test_names_no_wrong_file_where_it_misses_some(command, tmp_path):
    script, changed = run(command, tmp_path)
    assert set(named(script, tmp_path)) < changed


@pytest.mark.parametrize("command", HEREDOCS)
def test_counts_the_bytes_that_a_here_document_puts_in_each_file(command, tmp_path):
    script, changed = run(command, tmp_path)
    assert changed
    assert set(script.writes) == changed
    assert dict(script.heredocs) == {name: (tmp_path / name).stat().st_size for name in changed}
