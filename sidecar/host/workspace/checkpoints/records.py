"""Declares what a checkpoint store holds. Paths in it are bytes, relative to the tree's root."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from sidecar.errors import SidecarError

MB = 1 << 20

TRACKED, IGNORED, RECENT, DERIVED, LARGE, REPOSITORY, UNREADABLE = (1 << bit for bit in range(7))
"""An entry's flags. A RECENT file was written so shortly before it was read that its times may hide a second write."""
SKIPPED = DERIVED | LARGE | REPOSITORY
"""A folder with one of these is not looked into."""


class UnprotectedError(SidecarError):
    """A checkpoint could not be made. The message is the cause, as a clause."""


class TooBigError(UnprotectedError):
    """The tree is too big to save, so trying again at once would only hold the agent up again."""


def cause_of(error: Exception) -> str:
    """Says why a checkpoint failed, as a clause."""
    if not isinstance(error, OSError):
        return str(error)
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return "the disk is full" if full else f"a file could not be read or written ({error.strerror})"


class Prompt(NamedTuple):
    """A person's message, with all that the agent and its subagents do for it."""

    key: str
    session: str = ""
    harness: str = ""
    pid: int = 0
    """The harness's process, or 0 if that is not known."""

    @property
    def id(self) -> str:
        """The name that a person sees and types."""
        return hashlib.sha256(self.key.encode(errors="replace")).hexdigest()[:8]


class Entry(Struct, array_like=True, frozen=True, gc=False):
    """A file, link or folder as it was seen."""

    mode: int
    size: int = 0
    oid: bytes = b""
    """The id of its content, as a git blob. It is empty for a folder, and for a file that was not saved."""
    stamp: int = 0
    """A hash of its times, size and inode."""
    flags: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def saved(self) -> bool:
        """Tells whether it can be brought back."""
        return not self.flags & SKIPPED if self.is_folder else bool(self.oid)


def same(one: Entry | None, other: Entry | None) -> bool:
    """Tells whether two entries have the same kind, mode and content. None is a path with nothing at it."""
    if one is None or other is None:
        return one is other
    if one.mode != other.mode:
        return False
    return one.is_folder or (one.oid == other.oid if one.oid and other.oid else one.stamp == other.stamp)


class Change(Struct, array_like=True, frozen=True, gc=False):
    path: bytes
    before: Entry | None
    after: Entry | None
    unsure: bool = False
    """Somebody else may have made it: another prompt's command ran too, or the call's end was not seen."""
    by_git: bool = False


class RefMove(Struct, frozen=True):
    """A branch, the stash or HEAD that a call moved. A value is a commit, HEAD's branch, or empty for none."""

    repository: bytes
    name: str
    old: str
    new: str
    checked_out: bool = False


class Began(Struct, tag="began", frozen=True):
    """The first line of a prompt's journal."""

    key: str
    session: str
    harness: str


class Step(Struct, tag="step", frozen=True):
    """What one scan found that a call had changed. A call has several if other calls began or ended meanwhile."""

    call: str
    changes: list[Change]
    moves: list[RefMove] = []
    commits: dict[bytes, str] = {}
    """The commit that each repository was at before."""


class Gap(Struct, tag="gap", frozen=True):
    """A call whose change is not known."""

    call: str
    cause: str


class Restore(Struct, tag="restore", frozen=True):
    """What an undo or a redo is about to do. It is written first, so `before` outlives a kill."""

    kind: Literal["undo", "redo"]
    changes: list[Change]


class Restored(Struct, tag="restored", frozen=True):
    """Follows a `Restore` that ran to its end."""

    failed: list[bytes] = []


Record = Began | Step | Gap | Restore | Restored


class FileChange(NamedTuple):
    """A changed file or link, for the budget and for people. The path may hold surrogate escapes."""

    path: str
    change: Literal["added", "modified", "deleted"]
    size: int = 0
    old_size: int = 0
    moved_from: str = ""
    """On an added file: the deleted one that had the same content."""
    moved: bool = False
    """On a deleted file: its content was added elsewhere."""
    ignored: bool = False
    by_git: bool = False
    """Git wrote it, in a switch, pull, merge, rebase or stash."""
    unsure: bool = False
    saved: bool = True
    """What was there before can be brought back."""


def as_file(entry: Entry | None) -> Entry | None:
    return None if entry is None or entry.is_folder else entry


def file_changes(changes: Iterable[Change]) -> list[FileChange]:
    """Describes the changes of files and links, in order of path, and pairs those that were moved."""
    files = [(each, as_file(each.before), as_file(each.after)) for each in sorted(changes, key=lambda each: each.path)]
    gone: dict[bytes, list[bytes]] = {}
    for each, old, new in reversed(files):
        if old and not new and old.oid:
            gone.setdefault(_identity(each.path, old), []).append(each.path)
    added = ((each.path, gone.get(_identity(each.path, new))) for each, old, new in files if new and not old)
    sources = {path: candidates.pop() for path, candidates in added if candidates}
    moved = set(sources.values())
    return [
        FileChange(
            os.fsdecode(each.path),
            "modified" if old and new else "added" if new else "deleted",
            new.size if new else 0,
            old.size if old else 0,
            os.fsdecode(sources.get(each.path, b"")),
            each.path in moved,
            bool(entry.flags & IGNORED),
            each.by_git,
            each.unsure,
            not old or old.saved,
        )
        for each, old, new in files
        if (entry := new or old)
    ]


def _identity(path: bytes, file: Entry) -> bytes:
    """Returns what a file keeps when it is moved. Empty files are all alike, so their names have to match too."""
    return file.oid if file.size else file.oid + path.rpartition(b"/")[2]


def join(folder: bytes, name: bytes) -> bytes:
    return folder + b"/" + name if folder and name else folder or name


def parents(path: bytes) -> Iterator[bytes]:
    """Yields the folders above a path, nearest first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path


def within(path: bytes, folder: bytes) -> bool:
    return not folder or path == folder or path.startswith(folder + b"/")
