"""Tells whether a call discarded changes that a person had made and not committed.

A file is discarded if it was deleted, or put back to its committed version. An edit on top of it discards nothing.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from sidecar.host.workspace.checkpoints.attribution import Tree, repository_of
from sidecar.host.workspace.checkpoints.git import Git, GitError
from sidecar.host.workspace.checkpoints.objects import blob_id
from sidecar.host.workspace.checkpoints.records import IGNORED, Change, Entry, Step, as_file, same
from sidecar.host.workspace.checkpoints.refs import STASH, Refs

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
FEW_CHANGES = 100
"""More files than this are read only if git has written its index, as it does when it puts files back."""
JOURNALS = 50
"""How many prompts back a file is followed, to learn whether an agent wrote it."""


def lost_work(tree: Tree, changes: list[Change]) -> list[str]:
    added = {change.after.oid for change in changes if change.after and not change.before}
    suspects: dict[bytes, list[Change]] = {}
    for change in changes:
        old, top = as_file(change.before), repository_of(change.path, tree.earlier_refs)
        if top is None or not old or not old.oid or old.flags & IGNORED or change.unsure:
            continue
        if change.after:
            by_git = tree.earlier_refs[top] != tree.activity.refs.get(top)
            suspect = old.oid != change.after.oid and (by_git or len(changes) <= FEW_CHANGES)
        else:
            suspect = old.oid not in added and not change.path.endswith(b"/.git")
        if suspect and tree.earlier_refs[top].values:  # without them git has failed, and what is committed is unknown
            suspects.setdefault(top, []).append(change)
    lost: list[bytes] = []
    if b"" in suspects and not os.path.lexists(tree.store.root / ".git"):  # it went too, so nothing is committed
        deleted = [change for change in suspects.pop(b"") if not change.after]
        lost += [path for path, (origin, _) in _origins(tree, b"", deleted).items() if as_file(origin)]
    with tree.objects.reader() as read:
        for top, found in suspects.items():
            with suppress(GitError, OSError):
                lost += _Repository(tree, top, read).lost(found)
    return [os.fsdecode(path) for path in sorted(lost)]


class _Repository:
    def __init__(self, tree: Tree, top: bytes, read: Callable[[bytes], bytes]) -> None:
        self.tree, self.top, self.read = tree, top, read
        self.git = Git.of(tree.store.root / os.fsdecode(top), tree.deadline)
        self.old, self.new = tree.earlier_refs[top], tree.activity.refs.get(top, Refs())

    def lost(self, changes: list[Change]) -> Iterator[bytes]:
        stash = self.new.values.get(STASH, "")
        places = (self.old.commit, self.new.commit, stash, stash and f"{stash}^3")
        blobs = self._blobs([(place, change.path) for change in changes for place in places])
        discarded = [
            change
            for change in changes
            if (not as_file(change.after) or self._is_among(change.after, [blobs[self.new.commit, change.path]]))
            and not self._is_among(change.before, [blobs[place, change.path] for place in places])
            and not self._was_committed_after_an_edit(change, blobs)
        ]
        origins = _origins(self.tree, self.top, discarded) if discarded else {}
        then = self._blobs([(commit, path) for path, (_, commit) in origins.items()])
        for path, (origin, commit) in origins.items():
            committed = blobs[self.old.commit, path]
            if as_file(origin) and then[commit, path] == committed and not self._is_among(origin, [committed]):
                yield path

    def _was_committed_after_an_edit(self, change: Change, blobs: dict[tuple[str, bytes], bytes]) -> bool:
        """Tells `sed ... && git commit -a` from a reset: the file's blob in HEAD is new, and git did not bring it."""
        renewed = blobs[self.old.commit, change.path] != blobs[self.new.commit, change.path]
        return renewed and not change.by_git and b"\tcommit" in self._log

    @cached_property
    def _log(self) -> bytes:
        with suppress(OSError), (self.git.git_dir / "logs/HEAD").open("rb") as log:
            log.seek(self.old.log_size)
            return log.read()
        return b""

    def _blobs(self, wanted: list[tuple[str, bytes]]) -> dict[tuple[str, bytes], bytes]:
        """Returns the blob of each path in each commit, or nothing."""
        asked = [pair for pair in wanted if pair[0]]
        names = [os.fsencode(commit) + b":" + path[len(self.top) :].lstrip(b"/") for commit, path in asked]
        return dict.fromkeys(wanted, b"") | dict(zip(asked, self.git.resolve(names) if names else (), strict=True))

    def _is_among(self, entry: Entry | None, blobs: list[bytes]) -> bool:
        """Tells whether a file is one of some blobs, as it is or as git would store it with LF or in LFS."""
        if not entry or not entry.oid or not any(blobs):
            return False
        if entry.oid in blobs:
            return True
        content = self.read(entry.oid)
        pointer = LFS_POINTER % (hashlib.sha256(content).hexdigest().encode(), len(content))
        return blob_id(content.replace(b"\r\n", b"\n")) in blobs or blob_id(pointer) in blobs


def _origins(tree: Tree, top: bytes, discarded: list[Change]) -> dict[bytes, tuple[Entry | None, str]]:
    """Returns each file as it was before agents changed it, with the commit of that time."""
    origins = {change.path: (change.before, tree.earlier_refs[top].commit) for change in discarded}
    for journal in tree.store.journals()[: -JOURNALS - 1 : -1]:
        for step in reversed([record for record in journal.records() if isinstance(record, Step)]):
            for change in step.changes:
                origin = origins.get(change.path, (None,))[0]
                if origin and same(change.after, origin) and change.after and change.after.stamp == origin.stamp:
                    origins[change.path] = change.before, step.commits.get(top, "")
    return origins
