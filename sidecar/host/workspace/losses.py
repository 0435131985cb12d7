"""Finds what a command would destroy that no checkpoint and no commit can bring back. `[discard]` judges the result.

What the agent has made itself is never a loss. Where git fails or time runs out, nothing is reported.
"""

import ctypes
import glob
import os
import re
import stat
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from policies.calls import Loss
from policies.shell.destroys import Destruction, destructions
from sidecar.host.workspace.checkpoints import Checkpoints
from sidecar.host.workspace.git_files import GIT, GIT_ENV
from sidecar.protocol.wire import MAX_LOSSES

TIME_S = 5
MAX_PATHS = 5000
MAX_ALTERNATIVES = 256
REBUILT = frozenset({".cache", ".npm", ".venv", "Caches", "__pycache__", "node_modules"})
"""Folders whose content a tool makes again."""
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, _STATX_BYTES, _BTIME_AT = -100, 0x100, 0x800, 256, 80


@dataclass
class LossFinder:
    """Looks at one command, after its checkpoint was taken."""

    checkpoints: Checkpoints
    prompt_began: float
    session_began: float
    """In a temporary folder, all that is newer than this counts as the agent's own."""
    _deadline: float = field(default_factory=lambda: time.monotonic() + TIME_S)

    def find(self, command: str, cwd: Path) -> list[Loss]:
        found: dict[Loss, None] = {}
        for destruction in destructions(command, {"HOME": str(Path.home()), "PWD": "."}):
            with suppress(OSError, ValueError, subprocess.SubprocessError):
                found |= dict.fromkeys(islice(self._losses(destruction, cwd / destruction.directory), MAX_LOSSES))
        return list(found)[:MAX_LOSSES]

    def _losses(self, destruction: Destruction, folder: Path) -> Iterator[Loss]:
        how, _, words = destruction
        if how == "branch":
            others = [f"--exclude={name}" for name in words]
            for name in words:
                only_here = (f"refs/heads/{name}", "--not", *others, "--branches", "--remotes", "--tags", "HEAD")
                if self._has_older_commits(folder, only_here):
                    yield Loss("commits", name)
        elif how == "stash":
            for line in self._git(folder, "stash", "list", "-z", "--format=%ct %gd"):
                made, name = line.split()
                if words[0] in ("*", name, name[len("stash@{") : -1]) and int(made) + 1 < self.prompt_began:
                    yield Loss("stash", name)
        else:
            paths = [_without_links(path) for path in islice(self._paths(destruction, folder), MAX_PATHS)]
            for unsaved in self.checkpoints.unsaved(paths) if paths else ():
                path = self.checkpoints.root / unsaved.path
                if how != "overwrite" or (unsaved.reason == "too_large" and path in paths):
                    yield from self._judge(path, unsaved.reason)

    def _paths(self, destruction: Destruction, folder: Path) -> Iterator[Path]:
        how, _, words = destruction
        if how == "revert":
            top = Path(self._git(folder, "rev-parse", "--show-toplevel", end="\n")[0])
            # Unlike `git diff`, `git status` never writes the index here.
            lines = self._git(folder, "status", "--porcelain", "-z", "--no-renames", "-uno", "--", *words)
            yield from (top / line[3:] for line in lines)
        elif how == "clean":
            lines = self._git(folder, "-c", "core.quotePath=false", "clean", "-n", *words, end="\n")
            yield from (folder / line.split(" ", 2)[2] for line in lines if line.startswith("Would remove "))
        elif how == "find":
            named = (folder / name for name in self._run(folder, ["find", *words, "-print0"]))
            yield from (path for path in named if not path.is_dir())  # it removes a folder only once that is empty
        else:
            for word in words:
                yield from _expand(folder, word)

    def _judge(self, path: Path, reason: str) -> Iterator[Loss]:
        if reason == "repository":
            yield from self._unpushed(path)
        elif reason in ("outside", "no_checkpoint"):
            top = next((each for each in (path, *path.parents) if os.path.lexists(each / ".git")), None)
            # In a project that has neither checkpoints nor git, everyday work would be denied.
            if top or reason == "outside":
                yield from self._uncommitted(path, top, "outside" if reason == "outside" else "unsaved")
        elif self._holds_older_files(path):
            yield Loss("too_large" if reason == "too_large" else "unsaved", self._shown(path))

    def _uncommitted(self, path: Path, top: Path | None, cause: str) -> Iterator[Loss]:
        if path.name == ".git" or top == path:
            yield from self._unpushed(path if path.name == ".git" else path / ".git")
        if top is None:
            files = [] if path.parent in _temporary_folders() and path.is_file() else [path]
        else:
            lines = self._git(top, "status", "--porcelain", "-z", "--no-renames", "--", f":(literal){path}")
            files = [top / line[3:] for line in lines]
        if not REBUILT.intersection(path.parts) and any(map(self._holds_older_files, files)):
            yield Loss(cause, self._shown(path))

    def _unpushed(self, git_folder: Path) -> Iterator[Loss]:
        if not (git_folder.is_dir() and self._is_older(git_folder)):  # a worktree's is a file, and holds no commits
            return
        if self._git(git_folder, "rev-list", "-1", "--branches", "--glob=refs/stas[h]", "--not", "--remotes", end="\n"):
            yield Loss("commits", self._shown(git_folder))

    def _has_older_commits(self, folder: Path, revisions: tuple[str, ...]) -> bool:
        before = f"--min-age={int(self.prompt_began) - 1}"
        return bool(self._git(folder, "rev-list", "-1", before, *revisions, "--", end="\n"))

    def _holds_older_files(self, path: Path) -> bool:
        pending = [path]
        while pending and time.monotonic() < self._deadline:
            with suppress(OSError):
                status = (path := pending.pop()).lstat()
                if stat.S_ISDIR(status.st_mode) and path.name not in REBUILT:
                    pending += path.iterdir()
                elif stat.S_ISREG(status.st_mode) and status.st_size and self._is_older(path):
                    return True
        return False

    def _is_older(self, path: Path) -> bool:
        """Whether a file was there before the agent could have made it."""
        scratch = not path.is_relative_to(self.checkpoints.root) and _temporary_folders().intersection(path.parents)
        return _birth_time(path) < (self.session_began if scratch else self.prompt_began)

    def _shown(self, path: Path) -> str:
        root = self.checkpoints.root
        return os.fsencode(path.relative_to(root) if path.is_relative_to(root) else path).decode(errors="replace")

    def _git(self, folder: Path, *arguments: str, end: str = "\0") -> list[str]:
        return self._run(folder, [*GIT, *arguments], end)

    def _run(self, folder: Path, command: list[str], end: str = "\0") -> list[str]:
        output = subprocess.check_output(
            command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
            | GIT_ENV
            | {"LC_ALL": "C"},
            timeout=max(0, self._deadline - time.monotonic()),
        )
        return os.fsdecode(output).split(end)[:-1]


def _expand(folder: Path, word: str) -> Iterator[Path]:
    """Yields what a word names, as bash expands it. A name that exists as it is written may have been quoted."""
    pending = [word]
    for _ in range(MAX_ALTERNATIVES):
        if not pending:
            return
        if os.path.lexists(path := folder / (word := pending.pop())):
            yield path.resolve() if word.endswith("/") else path
        elif braces := _BRACES.search(word):
            pending += [word[: braces.start()] + part + word[braces.end() :] for part in braces[1].split(",")]
        else:
            yield from (folder / name for name in glob.iglob(word, root_dir=folder))  # noqa: PTH207


def _without_links(path: Path) -> Path:
    """Resolves a path's links, except in its last name: removing a link leaves what it points to."""
    return Path(os.path.normpath(path.parent.resolve() / path.name))


def _temporary_folders() -> set[Path]:
    return {Path(name).resolve() for name in (tempfile.gettempdir(), "/tmp", "/var/tmp")}


def _birth_time(path: Path) -> float:
    """Returns when a file was made or, where the file system does not say, last written."""
    status = path.lstat()
    if sys.platform == "linux" and (statx := getattr(ctypes.CDLL(None), "statx", None)):  # Python has no statx
        found = ctypes.create_string_buffer(_STATX_BYTES)
        failed = statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, found)
        if not failed and struct.unpack_from("I", found)[0] & _STATX_BTIME:
            seconds, nanoseconds = struct.unpack_from("qI", found, _BTIME_AT)
            return float(seconds + nanoseconds / 1e9)
    return float(getattr(status, "st_birthtime", status.st_mtime))
