"""A git repository for a test."""

import os
import subprocess


def git(root, *arguments):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True, env=env)


def make_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")


def make_repository(root):
    """349 tracked files in five folders, and two folders and a pattern that git ignores."""
    make_files(root, *(f"{'abcde'[n % 5]}/sub/{n}.py" for n in range(349)), "node_modules/p/index.js")
    (root / ".gitignore").write_text("node_modules/\ndist/\n*.log\n")
    git(root, "init")
    git(root, "add", ".")
    return root
