"""Finds a recorded prompt, and tells what it changed. The commands and the web page show what this returns."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints.attribution import Tree
from sidecar.host.workspace.checkpoints.git import Git
from sidecar.host.workspace.checkpoints.git_advice import GitAdvice, advise, advise_on_index
from sidecar.host.workspace.checkpoints.net import Net, net_changes
from sidecar.host.workspace.checkpoints.records import (
    DERIVED,
    Began,
    Change,
    Gap,
    Prompt,
    Record,
    RefMove,
    Step,
    as_file,
    parents,
    same,
    within,
)
from sidecar.host.workspace.checkpoints.store import Journal, Store
from sidecar.protocol.checkpoints import CheckpointSettings

LOCK_S, WORK_S = 30, 3600


def store_around(data: Path, folder: Path | str) -> Store | None:
    """Returns the store of the nearest tree that holds a folder."""
    data, start = Path(os.path.realpath(data)), Path(os.path.realpath(folder))
    stores = (Store.of(data, top) for top in (start, *start.parents))
    repository = next((top for top in (start, *start.parents) if os.path.lexists(top / ".git")), None)
    for store in stores:
        # A prompt that ran in the home folder, say, is not the latest of each repository below it.
        if store.journals() and (not repository or _covers(store, repository)):
            return store
    return None


def _covers(store: Store, repository: Path) -> bool:
    if store.root.is_relative_to(repository):
        return True
    return os.fsencode(repository.relative_to(store.root)) in store.activity().refs


def recorded(store: Store | None, limits: CheckpointSettings) -> Iterator["Recorded"]:
    """Yields a tree's prompts, the latest first."""
    return (Recorded(store, journal, limits) for journal in reversed(store.journals())) if store else iter(())


def find(data: Path, folder: Path | str, name: str, limits: CheckpointSettings) -> "Recorded | None":
    """Returns the prompt with an id or key, in any tree, or else the latest prompt of a session in this one."""
    here = store_around(data, folder)
    for store in filter(None, [here, *Store.all(Path(os.path.realpath(data)))]):
        for journal in store.journals():
            if journal.id in (name, Prompt(name).id):
                return Recorded(store, journal, limits)
    if len(name) < 8:
        return next((each for each in recorded(here, limits) if name and each.began.session == name), None)
    starts = (name, f"session-{name}")
    return next((each for each in recorded(here, limits) if each.began.session.startswith(starts)), None)


class Recorded:
    """A prompt in a store. `paths`, in each method, narrow it to those files and folders; see `relative`."""

    def __init__(self, store: Store, journal: Journal, limits: CheckpointSettings) -> None:
        self.store, self.journal, self.limits = store, journal, limits
        self.id, self.root = journal.id, store.root

    @cached_property
    def began(self) -> Began:
        first = next(self.journal.records(), None)
        return first if isinstance(first, Began) else Began("", "", "")

    @cached_property
    def records(self) -> list[Record]:
        return list(self.journal.records())

    @contextmanager
    def tree(self) -> Iterator[Tree]:
        """Locks the store, and first records what a harness that died in the middle of a call has left behind."""
        with self.store.locked(time.monotonic() + LOCK_S, create=False):
            if not self.journal.size():
                raise SidecarError(f"the checkpoints of prompt {self.id} were deleted just now")
            tree = Tree(self.store, self.limits, time.monotonic() + WORK_S)
            prompts = len(tree.activity.prompts)
            tree.end_dead_prompts()
            if len(tree.activity.prompts) < prompts:
                tree.save()
            self.records = list(self.journal.records())
            yield tree

    def catch_up(self) -> bool:
        """Brings the record up to date, and tells whether the prompt still runs."""
        with self.tree() as tree:
            return self.id in tree.activity.prompts

    def relative(self, path: Path | str) -> bytes:
        """Turns a path, absolute or from the current folder, into one of `paths`. It need not exist."""
        given = Path(os.path.abspath(path))
        for full in (given, Path(os.path.realpath(given.parent), given.name), Path(os.path.realpath(given))):
            if full.is_relative_to(self.root):
                return b"" if full == self.root else os.fsencode(full.relative_to(self.root))
        raise SidecarError(f"{str(path)!r} is outside {self.root}, where prompt {self.id} ran")

    def full(self, path: bytes) -> Path:
        return self.root / os.fsdecode(path)

    def calls(self) -> dict[str, list[Step]]:
        """Returns the calls that could write, by id, in the order in which they began."""
        calls: dict[str, list[Step]] = {}
        for record in self.records:
            if isinstance(record, Step):
                calls.setdefault(record.call, []).append(record)
        return calls

    def steps(self, call: str | None = None) -> list[Step]:
        """Returns the steps since the start, or since just before a call, which is given by its id or its number."""
        steps = [record for record in self.records if isinstance(record, Step)]
        if call is None:
            return steps
        calls = list(self.calls())
        first = call if call in calls else {str(n): each for n, each in enumerate(calls, 1)}.get(call)
        if first is None:
            raise SidecarError(f"prompt {self.id} has no call {call!r}; `sidecar checkpoints {self.id}` lists them")
        return steps[[step.call for step in steps].index(first) :]

    def nets(self, paths: Sequence[bytes] = (), call: str | None = None) -> dict[bytes, Net]:
        return {path: net for path, net in net_changes(self.steps(call)).items() if chosen(path, paths)}

    def changes(self, paths: Sequence[bytes] = (), call: str | None = None) -> list[Change]:
        """Returns what the prompt changed, folders included. `records.file_changes` describes the files among them."""
        changes = []
        for path, (change, kept, _) in sorted(self.nets(paths, call).items()):
            if same(change.before, change.after):  # it may still have discarded an edit that somebody made meanwhile
                change = replace(change, before=kept)
            if not same(change.before, change.after) and (not paths or any(within(path, each) for each in paths)):
                changes.append(change)
        return changes

    def other_trees(self) -> list[Path]:
        """Returns the other working trees in which the prompt changed something, as a subagent in a worktree does."""
        stores = [store for store in Store.all(self.store.folder.parent.parent) if store.root != self.root]
        return [store.root for store in stores if Recorded(store, store.journal(self.id), self.limits).changes()]

    def gaps(self) -> list[Gap]:
        """Returns the calls whose change is not known."""
        return list({each.call: each for each in self.records if isinstance(each, Gap)}.values())

    def patches(self, changes: Iterable[Change]) -> dict[bytes, bytes | None]:
        """Returns the hunks of each file's unified diff, or None for a binary one. A file not saved has no entry."""
        pairs = [(each.path, as_file(each.before), as_file(each.after)) for each in changes]
        files = [(path, old, new) for path, old, new in pairs if (old or new) and all(e.oid for e in (old, new) if e)]
        listings = [
            "".join(f"100644 blob {entry.oid.hex()}\t{n}\n" for n, entry in enumerate(side) if entry)
            for side in ([old for _, old, _ in files], [new for _, _, new in files])
        ]
        git = Git(self.store.folder, time.monotonic() + WORK_S)
        with TemporaryDirectory() as scratch:  # the two trees are not worth keeping, and the store's disk may be full
            alternates = '"' + str(self.store.folder / "objects").replace("\\", "\\\\").replace('"', '\\"') + '"'
            env = {"GIT_OBJECT_DIRECTORY": scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES": alternates}
            trees = [git.run("mktree", "--missing", stdin=each.encode(), env=env).strip() for each in listings]
            output = git.run("diff-tree", "-p", "--no-renames", "--no-ext-diff", "--no-textconv", *trees, env=env)
        patches: dict[bytes, bytes | None] = {path: b"" for path, _, _ in files}
        parts = re.split(rb"(?m)^diff --git a/(\d+) b/\d+\n", output)
        for number, text in zip(parts[1::2], parts[2::2], strict=True):
            header, mark, hunks = text.partition(b"\n@@")
            patches[files[int(number)][0]] = None if b"\nBinary files" in header else (mark + hunks)[1:]
        return patches

    def git_advice(self, call: str | None = None) -> list[GitAdvice]:
        """Says what the prompt did to refs and indexes. Run in this order, the commands take it all back."""
        moves: dict[bytes, dict[str, RefMove]] = {}
        for move in (move for step in self.steps(call) for move in step.moves):
            first = moves.setdefault(move.repository, {}).get(move.name, move)
            moves[move.repository][move.name] = replace(move, old=first.old)
        advice = [each for top, found in moves.items() for each in advise(self.full(top), found)]
        repositories = {top for step in self.steps(call) for top in step.commits}
        written: dict[bytes, dict[bytes, bytes]] = {}
        for change in self.changes(call=call):
            top = next((each for each in (*parents(change.path), b"") if each in repositories), None)
            before, after = (entry.oid if entry else b"" for entry in map(as_file, (change.before, change.after)))
            if top is not None and not (after and after == before):  # or else the person may have staged that content
                written.setdefault(top, {})[change.path[len(top) :].lstrip(b"/")] = after
        return advice + [each for top, blobs in written.items() for each in advise_on_index(self.full(top), blobs)]


def chosen(path: bytes, paths: Sequence[bytes]) -> bool:
    """Tells whether a path is at or under one of `paths`, or is a folder above one."""
    return not paths or any(within(path, each) or within(each, path) for each in paths)


def is_derived(change: Change) -> bool:
    return any(entry and entry.flags & DERIVED for entry in (change.before, change.after))
