"""Follows a repository's branches, HEAD and stash, and tells which changes of files were git's own doing."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sidecar.host.workspace.checkpoints.git import Git, GitError
from sidecar.host.workspace.checkpoints.records import Entry, RefMove
from sidecar.host.workspace.checkpoints.snapshot import stamp_fields
from sidecar.host.workspace.projects import first_line, git_folders

STASH = "refs/stash"
ELSEWHERE = "elsewhere"
"""Stands for the commit of a branch that another worktree has checked out, and whose moves are that tree's."""
_BROUGHT = re.compile(rb"(?m)^([0-9a-f]+) ([0-9a-f]+) [^\t\n]*\t(?:checkout|pull|merge|rebase|commit \(merge\))")


class Refs(Struct, frozen=True):
    stamp: int = 0
    values: dict[str, str] = {}
    """The commit of each branch and of the stash, and HEAD's branch or commit."""
    log_size: int = 0
    index_written: int = 0

    @property
    def commit(self) -> str:
        head = self.values.get("HEAD", "")
        return self.values.get(head, "") if head.startswith("refs/") else head


def _status(file: Path | str) -> os.stat_result | None:
    with suppress(OSError):
        return os.lstat(file)
    return None


def read_refs(top: Path, old: Refs | None, deadline: float) -> Refs:
    """Reads a repository's refs. Git is run only if one of the files that hold them has changed."""
    own, common = git_folders(top)
    files = [f"{own}/HEAD", f"{own}/reftable", *(f"{common}/{name}" for name in ("packed-refs", STASH, "reftable"))]
    files += [f"{folder}/{name}" for folder, _, names in os.walk(common / "refs/heads") for name in names]
    log, index = _status(own / "logs/HEAD"), _status(own / "index")
    stamp = hash(tuple(stamp_fields(status) for status in (log, *map(_status, files)) if status))
    refs = Refs(stamp, old.values if old else {}, log.st_size if log else 0, index.st_mtime_ns if index else 0)
    if old and old.stamp == stamp:
        return refs
    values = {"HEAD": _text(os.fsencode(first_line(own / "HEAD"))).removeprefix("ref: ")}
    listing = "--format=%(objectname) %(refname) %(if)%(worktreepath)%(then)+%(end)%(HEAD)"
    try:
        lines = _text(Git(own, deadline, top).run("for-each-ref", listing, "refs/heads", STASH)).split("\n")[:-1]
    except GitError:
        return replace(refs, values={})
    for commit, name, marks in (line.split(" ", 2) for line in lines):
        values[name] = ELSEWHERE if marks == "+ " else commit
        if "*" in marks:
            values["HEAD"] = name
    return replace(refs, values=values)


def _text(output: bytes) -> str:
    return output.decode(errors="backslashreplace")


def ref_moves(repository: bytes, old: Refs, new: Refs) -> Iterator[RefMove]:
    for name in old.values | new.values if old.values and new.values else ():
        before, after = old.values.get(name, ""), new.values.get(name, "")
        if before != after and ELSEWHERE not in (before, after):
            yield RefMove(repository, name, before, after, new.values["HEAD"] == name)


class GitsWork:
    """The files that git wrote between two looks, in a switch, pull, merge, rebase or stash.

    A commit or a reset brings nothing: the files of `sed ... && git commit -a` are the agent's own change.
    """

    def __init__(self, top: Path, old: Refs, new: Refs, deadline: float) -> None:
        self._top, self._git, self._index_written = top, Git.of(top, deadline), new.index_written
        spans = self._logged(old.log_size)
        if merging := first_line(self._git.git_dir / "MERGE_HEAD"):
            spans.append((new.commit, merging))
        stashes = {old.values.get(STASH), new.values.get(STASH)}
        stashed = [span for each in stashes if each for span in ((f"{each}^", each), (f"{each}^3", ""))]
        self._brought = self._blobs(spans + stashed if len(stashes) > 1 else spans)
        self._applied = {} if len(stashes) > 1 else self._blobs(stashed)

    def wrote(self, path: bytes, after: Entry | None) -> bool:
        oid = after.oid if after else b""
        if path not in self._brought:
            return bool(oid) and self._applied.get(path, [b""])[-1] == oid
        if not after or oid in self._brought[path]:
            return True
        # A conflict or a filter leaves other bytes than the blob's. Git writes its index after such a file.
        status = _status(self._top / os.fsdecode(path))
        return status is not None and status.st_ctime_ns <= self._index_written

    def _logged(self, offset: int) -> list[tuple[str, str]]:
        with suppress(OSError), (self._git.git_dir / "logs/HEAD").open("rb") as log:
            log.seek(offset)
            return [(old.decode(), new.decode()) for old, new in _BROUGHT.findall(log.read()) if old != new]
        return []

    def _blobs(self, spans: list[tuple[str, str]]) -> dict[bytes, list[bytes]]:
        """Returns the paths that differ between each pair of commits, with the ids of their blobs."""
        blobs: dict[bytes, list[bytes]] = {}
        if not spans:
            return blobs
        with suppress(GitError):
            ids = [oid.hex() for oid in self._git.resolve([os.fsencode(name) for span in spans for name in span])]
            # A line names a commit and then its parent. A stash's untracked files are a commit with none.
            pairs = zip(ids[::2], ids[1::2], strict=True)
            asked = "".join(f"{new} {old}".strip() + "\n" for old, new in pairs if old).encode()
            flags = ("-r", "-z", "--root", "--no-commit-id", "--no-renames", "--ignore-submodules")
            fields = self._git.run("diff-tree", *flags, "--stdin", stdin=asked).split(b"\0")
            for line, path in zip(fields[::2], fields[1::2], strict=False):
                blobs.setdefault(path, []).extend(bytes.fromhex(oid.decode()) for oid in line.split()[2:4])
        return blobs
