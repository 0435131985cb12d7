"""Looks at a tree, and writes each difference into the journal of the call that was running.

Every start and end of a call looks, so the same calls were running for the whole time since the last look.

Some harnesses do not say when a person has approved a call. What changes from the question on is held back, and once it
is known when the call began to run, only what came later is journaled.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from sidecar.host.workspace.checkpoints.objects import Objects
from sidecar.host.workspace.checkpoints.records import (
    MB,
    Change,
    Gap,
    RefMove,
    Step,
    UnprotectedError,
    cause_of,
    parents,
    same,
    within,
)
from sidecar.host.workspace.checkpoints.refs import GitsWork, Refs, read_refs, ref_moves
from sidecar.host.workspace.checkpoints.scan import Scan
from sidecar.host.workspace.checkpoints.snapshot import UNKNOWN, Snapshot
from sidecar.host.workspace.checkpoints.store import Activity, OpenCall, Store
from sidecar.host.workspace.checkpoints.watch import watch_of
from sidecar.protocol.checkpoints import CheckpointSettings

GRACE_S = 5
"""A file that was written later than this after a harness was last heard of may be a person's work."""


def repository_of(path: bytes, repositories: dict[bytes, Refs]) -> bytes | None:
    return next((each for each in (*parents(path), b"") if each in repositories), None)


class Tree:
    """A tree whose store is locked. `save` keeps what was done to `activity`."""

    def __init__(self, store: Store, limits: CheckpointSettings, deadline: float) -> None:
        self.store, self.deadline, self.max_file = store, deadline, int(limits.max_file_mb * MB)
        self.objects = Objects(store.folder, deadline, limits.max_disk_mb * MB)
        self.activity: Activity = store.activity()
        self.earlier_refs = self.activity.refs
        self.unreported: dict[str, list[Change]] = {}
        """By prompt: what was found for calls that are in the background, or whose end was not seen."""

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.store.snapshot()

    @property
    def commits(self) -> dict[bytes, str]:
        return {path: refs.commit for path, refs in self.activity.refs.items()}

    def save(self) -> None:
        self.activity.room -= self.objects.written
        self.objects.written = 0
        self.store.save(self.activity)

    def look(self, ending: OpenCall | None = None, *, trust_watch: bool = False) -> None:
        """Looks at the whole tree or, with `trust_watch`, at the folders that may have changed since the last look."""
        if watch := watch_of(self.store.folder, self.store.root):
            watch.begin_scan()
        with self._scan() as scan:
            snapshot = scan.whole(watch, watch.untouched if watch and trust_watch else ())
        old, root = self.activity.refs, self.store.root
        refs = {path: read_refs(root / os.fsdecode(path), old.get(path), self.deadline) for path in scan.repositories}
        newer, unseen = self.activity.newer, {}
        changes = [change for change in scan.changes if change.path not in newer]
        for path, before in newer.items():
            if (after := snapshot.at(path)) is UNKNOWN:
                unseen[path] = before
            elif not same(before, after):
                changes.append(Change(path, before, after))
        if self.activity.calls:
            moves = [move for path in refs if path in old for move in ref_moves(path, old[path], refs[path])]
            self._attribute(self._mark_gits(changes, old, refs), moves, ending)
        if snapshot != self.snapshot:
            self.store.save(snapshot)
        if watch:
            watch.end_scan()
        self.snapshot, self.activity.refs, self.activity.newer = snapshot, refs, unseen
        self._forget_unseen()

    def look_at(self, paths: Iterable[bytes], ending: OpenCall | None = None, *, own: bool = False) -> None:
        """Looks at some paths and the folders above them. With `own`, the differences are ours, and no call's."""
        self._forget_unseen()
        changes, newer = [], dict(self.activity.newer)
        with self._scan() as scan:
            for path in {each for named in paths for each in (named, *parents(named))}:
                before = newer[path] if path in newer else self.snapshot.at(path)
                newer[path] = after = scan.one(path, before)
                if before is not UNKNOWN and not same(before, after):
                    changes.append(Change(path, before, after))
        if not own:
            self._attribute(changes, [], ending)
        self.activity.newer = newer

    def end_prompts(self, prompts: Iterable[str]) -> None:
        """Ends prompts. The calls that they left open get a last look."""
        activity = self.activity
        heard = {prompt: activity.prompts.pop(prompt).heard for prompt in list(prompts)}
        calls = [call for call in activity.calls if call.prompt in heard]
        for call in calls:
            call.lost_at = heard[call.prompt]
        try:
            if any(call.whole for call in calls):
                self.look()
            if named := [path for call in calls if not call.whole for path in call.paths]:
                self.look_at(named)
            for call in calls:
                self.release(call)
        except (UnprotectedError, OSError) as error:
            for call in calls:
                self.store.journal(call.prompt).append(Gap(call.call, cause_of(error)))
        finally:
            activity.calls = [call for call in activity.calls if call.prompt not in heard]

    def release(self, call: OpenCall, ran_at: float = 0) -> None:
        """Journals what was held back for a call and came after `ran_at`. With no such time, all of it is unsure."""
        if not (held := call.held):
            return
        own = [each for each in held.changes if each[0] >= ran_at]
        changes = [replace(change, unsure=change.unsure or not ran_at) for _, change in own]
        moves = [move for at, move in held.moves if at >= ran_at]
        if changes or moves:
            self._journal(call.prompt, Step(call.call, changes, moves, held.commits))
        if call.lost_at is not None:
            self.unreported.setdefault(call.prompt, []).extend(changes)
        call.held, taken = None, set(own)
        for other in (each.held for each in self.activity.calls if each.held and each.prompt == call.prompt):
            other.changes = [each for each in other.changes if each not in taken]

    def end_dead_prompts(self, alive: str = "") -> None:
        self.end_prompts(id_ for id_, each in self.activity.prompts.items() if id_ != alive and not each.is_alive())

    def _scan(self) -> Scan:
        return Scan(self.store.root, self.objects, self.snapshot, self.max_file, self.store.folder.parent.parent)

    def _forget_unseen(self) -> None:
        """Drops the single paths that no scan covers, once no call is writing them."""
        named = {each for call in self.activity.calls for path in call.paths for each in (path, *parents(path))}
        newer = self.activity.newer.items()
        self.activity.newer = {path: e for path, e in newer if path in named or self.snapshot.at(path) is not UNKNOWN}

    def _mark_gits(self, changes: list[Change], old: dict[bytes, Refs], new: dict[bytes, Refs]) -> list[Change]:
        work = {
            path: GitsWork(self.store.root / os.fsdecode(path), old[path], refs, self.deadline)
            for path, refs in new.items()
            if changes and old.get(path, refs) != refs
        }

        def by_git(change: Change) -> bool:
            top = repository_of(change.path, new)
            return (
                top is not None and top in work and work[top].wrote(change.path[len(top) :].lstrip(b"/"), change.after)
            )

        return [replace(change, by_git=True) if by_git(change) else change for change in changes] if work else changes

    def _attribute(self, changes: list[Change], moves: list[RefMove], ending: OpenCall | None) -> None:
        # Of one prompt's calls, the last gets it.
        calls = sorted(self.activity.calls, key=lambda call: (not call.held, call is ending))
        commands = [call for call in calls if call.whole and not call.background]
        unnamed = commands or [call for call in calls if call.background]
        found: dict[tuple[str, str], list[Change]] = {}
        for change in changes:
            naming = [each for each in calls if _names(each, change)]
            # A call that may not have begun must not keep a change from one that runs.
            running = [each for each in commands if not each.held] if all(each.held for each in naming) else []
            makers = {call.prompt: call for call in (naming + running if naming else unnamed)}
            for call in makers.values():
                unsure = len(makers) > 1 or call.background or self._came_late(change, call)
                if call.held:
                    timed = self._changed_by(change), replace(change, unsure=unsure)
                    for each in calls:
                        if each.held and each.prompt == call.prompt and (each.whole or each in naming):
                            each.held.changes.append(timed)
                    continue
                found.setdefault((call.prompt, call.call), []).append(replace(change, unsure=unsure))
                if call is not ending and (call.background or call.lost_at is not None):
                    self.unreported.setdefault(call.prompt, []).append(replace(change, unsure=unsure))
        movers = set()
        for call in {each.prompt: each for each in commands if moves}.values():
            if call.held:
                call.held.moves += [(time.time(), move) for move in moves]
            else:
                movers.add((call.prompt, call.call))
        for key in found.keys() | movers:
            self._journal(key[0], Step(key[1], found.get(key, []), moves if key in movers else [], self.commits))

    def _journal(self, prompt: str, step: Step) -> None:
        self.objects.written += self.store.journal(prompt).append(step)

    def _changed_by(self, change: Change) -> float:
        """Returns a time by which a change had been made: the latest ctime of its path and the folders above.

        The folders date a deletion, and a file that came with a renamed folder, which keeps its ctime.
        """
        paths = [change.path, *parents(change.path)]
        times = []
        for path in paths if change.after else [*paths, b""]:
            with suppress(OSError):
                times.append((self.store.root / os.fsdecode(path)).lstat().st_ctime)
        return max(times, default=time.time())

    def _came_late(self, change: Change, call: OpenCall) -> bool:
        """Tells whether a file was written well after the call's harness went silent."""
        if call.lost_at is not None and change.after and not change.after.is_folder:
            with suppress(OSError):
                return (self.store.root / os.fsdecode(change.path)).lstat().st_ctime > call.lost_at + GRACE_S
        return False


def _names(call: OpenCall, change: Change) -> bool:
    """Tells whether a call names the changed path, or a file in a folder that was made."""
    if call.background:
        return False
    made = change.before is None and change.after is not None and change.after.is_folder
    return any(within(change.path, path) or (made and within(path, change.path)) for path in call.paths)
