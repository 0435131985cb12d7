"""Words what a prompt did to HEAD, branches, stash and index, with the git commands that go back. Undo runs none."""

import os
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from policies.units import counted
from sidecar.host.workspace.checkpoints.git import Git
from sidecar.host.workspace.checkpoints.records import RefMove, UnprotectedError
from sidecar.host.workspace.checkpoints.refs import STASH, read_refs

READ_S = 30


class GitAdvice(NamedTuple):
    what: str
    command: str
    """The git command that takes it back and changes no file, if there is one."""


def advise(top: Path, moves: dict[str, RefMove]) -> Iterator[GitAdvice]:
    """Describes the moves of one repository's refs, by name.

    The commands suit the repository as it is now. A ref that has moved again gets none, as it would drop later work.
    """
    now = read_refs(top, None, time.monotonic() + READ_S).values
    checked_out = now.get("HEAD")
    for name, move in sorted(moves.items(), key=lambda item: item[0] != "HEAD"):
        if move.old == move.new:
            continue
        what, commands = _describe(move, current=name == checked_out)
        if not now or now.get(name, "") != move.new:
            since = "That has been taken back" if now and now.get(name, "") == move.old else "It has changed since"
            yield GitAdvice(f"{what}. {since}", "")
            continue
        if name == "HEAD":
            checked_out = move.old
        yield GitAdvice(what, " && ".join(shlex.join(["git", "-C", str(top), *each]) for each in commands))


def advise_on_index(top: Path, written: dict[bytes, bytes]) -> Iterator[GitAdvice]:
    """Says how much of a prompt's work is staged, since the next commit would hold it even after an undo.

    `written` has the blob that the prompt left at each path of the repository, or nothing where it deleted the file.
    """
    flags = ("--cached", "-z", "--no-renames", "--ignore-submodules")
    try:
        fields = Git.of(top, time.monotonic() + READ_S).run("diff-index", *flags, "HEAD", "--").split(b"\0")
    except (UnprotectedError, OSError):  # there is no commit yet, or no repository any more
        return
    lines = zip(fields[::2], fields[1::2], strict=False)
    staged = {path: bytes.fromhex(line.split()[3].decode()) for line, path in lines}
    if own := [os.fsdecode(path) for path, blob in staged.items() if written.get(path) == (blob if any(blob) else b"")]:
        reset = ["--literal-pathspecs", "reset", "-q", "--", *own] if len(own) < len(staged) else ["reset", "-q", "."]
        what = f"has its changes to {counted(len(own), 'file')} staged for the next commit"
        yield GitAdvice(what, shlex.join(["git", "-C", str(top), *reset]))


def _describe(move: RefMove, *, current: bool) -> tuple[str, list[tuple[str, ...]]]:
    branch, old, new = _short(move.name), _short(move.old), _short(move.new)
    if move.name == "HEAD":
        back = ("symbolic-ref",) if move.old.startswith("refs/") else ("update-ref", "--no-deref")
        return f"moved HEAD from {old} to {new}", [(*back, "HEAD", move.old), ("reset", "-q")]
    if move.name == STASH:
        what = f"changed the stash, whose newest entry was {old}" if old else "stashed changes"
        return what, [("stash", "store", old)] if old and not new else []
    if not old and current:
        return f"made the first commit on {branch}", [("update-ref", "-d", move.name), ("read-tree", "--empty")]
    if not old:
        return f"made the branch {branch}", []
    if not new:
        return f"deleted the branch {branch}", [("branch", branch, old)]
    command = ("reset", "-q", old) if current else ("branch", "-f", branch, old)
    return f"moved the branch {branch} from {old} to {new}", [command]


def _short(value: str) -> str:
    return value.removeprefix("refs/heads/") if value.startswith("refs/") else value[:12]
