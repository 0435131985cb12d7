"""Works out what an undo or a redo would do, and does it. Undo never destroys: it saves all that it replaces."""

import os
import stat
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints.attribution import Tree
from sidecar.host.workspace.checkpoints.objects import blob_id
from sidecar.host.workspace.checkpoints.records import (
    DERIVED,
    MB,
    REPOSITORY,
    SKIPPED,
    Change,
    Entry,
    Record,
    Restore,
    Restored,
    UnprotectedError,
    as_file,
    cause_of,
    join,
    parents,
    same,
    within,
)
from sidecar.host.workspace.checkpoints.restore import Writer, temporary_name
from sidecar.host.workspace.checkpoints.review import Recorded, chosen
from sidecar.host.workspace.checkpoints.scan import mode_of, read_file
from sidecar.host.workspace.checkpoints.snapshot import stamp_fields

MAX_REPLACED = 256 * MB
"""A larger file is not saved even by an undo, and so is never replaced."""

Kind = Literal["undo", "redo"]
Why = Literal[
    "changed", "unsure", "not_saved", "derived", "moved", "repository", "cannot_save", "not_empty", "blocked", "failed"
]
FORCEABLE = ("changed", "unsure")


class Left(NamedTuple):
    """A path that stays as it is."""

    path: bytes
    why: Why
    detail: str = ""


class Plan(NamedTuple):
    """What an undo or a redo would do, or did."""

    kind: Kind
    actions: list[Change]
    """Each from what is there to what is put there. One that only `force` allows is marked unsure."""
    left: list[Left]
    partly: list[bytes]
    """Files that somebody edited between two of the prompt's calls. They go back to that edit, and no further."""


class Request(NamedTuple):
    kind: Kind
    paths: Sequence[bytes] = ()
    call: str | None = None
    """Undo back to just before this call."""
    force: bool = False


def preview(prompt: Recorded, request: Request) -> Plan:
    with prompt.tree() as tree:
        return _plan(prompt, tree, request)


def carry_out(prompt: Recorded, request: Request, agreed: Plan | None = None) -> Plan:
    """Does an undo or a redo. With the preview that a person agreed to, it leaves whatever has changed since that."""
    with prompt.tree() as tree:
        plan = _plan(prompt, tree, request)
        shown = {each.path: each for each in (agreed or plan).actions}
        actions = [a for a in plan.actions if a.path in shown and same(a.before, shown[a.path].before)]
        left = plan.left + [
            Left(path, "changed") for path in {a.path for a in plan.actions} - {a.path for a in actions}
        ]
        if not actions:
            return plan._replace(actions=[], left=left)
        writer, paths = Writer(tree, prompt.id), [each.path for each in actions]
        try:
            if tree.activity.calls:  # what other agents' calls have done so far is theirs, and what follows is not
                tree.look_at(paths)
            writer.save_replaced(actions)
            prompt.journal.append(Restore(request.kind, actions), durable=True)
        except (UnprotectedError, OSError) as error:
            raise SidecarError(
                f"nothing was changed: the present files cannot be saved, as {cause_of(error)}"
            ) from None
        failed = writer.write(actions)
        with suppress(UnprotectedError, OSError):
            prompt.journal.append(Restored(list(failed)))
            if tree.activity.calls:
                tree.look_at(paths, own=True)
            tree.save()
    left += [Left(path, "failed", cause) for path, cause in failed.items()]
    return plan._replace(actions=[each for each in actions if each.path not in failed], left=sorted(left))


def undone(records: Iterable[Record]) -> list[dict[bytes, Change]]:
    """Returns what each undo replaced that no redo has brought back, the latest last."""
    stack: list[dict[bytes, Change]] = []
    last: Restore | None = None
    for record in records:
        if isinstance(record, Restore):
            changes = {each.path: each for each in record.changes}
            if record.kind == "undo" and last:  # it finishes an undo that was killed, or takes back such a redo
                older = stack if last.kind == "undo" else stack[:-1]
                worked_on = [n for n, done in enumerate(older) if last.changes[0].path in done]
                earlier = stack.pop(worked_on[-1]) if worked_on else {}
                changes = earlier | {path: c for path, c in changes.items() if as_file(c.before) or path not in earlier}
            elif record.kind == "redo":  # what a forced one replaces comes back with the next
                changes = {path: each for path, each in changes.items() if each.unsure}
            stack.append(changes)
            last = record
        elif isinstance(record, Restored) and last:
            for path in record.failed:
                stack[-1].pop(path, None)
            for each in last.changes if last.kind == "redo" else ():
                if each.path not in record.failed:
                    next((done for done in reversed(stack[:-1]) if each.path in done), {}).pop(each.path, None)
            last = None
    return [each for each in stack if each]


def _plan(prompt: Recorded, tree: Tree, request: Request) -> Plan:
    if prompt.id in tree.activity.prompts:
        session = prompt.began.session
        raise SidecarError(
            f"prompt {prompt.id} is still running{f' in session {session!r}' if session else ''}. "
            "Wait for it, or end it in its harness or with `sidecar stop`"
        )
    planner = _Planner(prompt, request)
    if request.kind == "redo":
        for changes in reversed(undone(prompt.records)):
            wanted = [Change(path, c.after, c.before) for path, c in changes.items() if chosen(path, request.paths)]
            if (plan := planner.plan(wanted)).actions or plan.left:
                return plan
        return planner.plan([])
    wanted, partly = [], set()
    for path, net in prompt.nets(request.paths, request.call).items():
        whole = request.force and not same(net.change.before, net.change.after)
        wanted.append(Change(path, net.change.after, net.change.before if whole else net.kept, net.unsure))
        if net.interrupted and not whole:
            partly.add(path)
    plan = planner.plan([each for each in wanted if not same(each.before, each.after)])
    stuck = [Left(c.path, "changed") for c in wanted if c.path in partly and same(c.before, c.after)]
    return plan._replace(left=sorted(plan.left + stuck), partly=[a.path for a in plan.actions if a.path in partly])


def _stepped_back(prompt: Recorded) -> dict[bytes, Entry | None]:
    """Returns the paths that an undo to a call left at an earlier version of the agent's, each with that version."""
    put = {path: change.after for changes in undone(prompt.records) for path, change in changes.items()}
    made = (change for step in prompt.steps() for change in step.changes if change.path in put)
    return {change.path: change.after for change in made if same(change.after, put[change.path])}


class _Planner:
    """Compares what is wanted, each from what should be there to what is to be, with what is on the disk."""

    def __init__(self, prompt: Recorded, request: Request) -> None:
        self.request, self.base = request, os.fsencode(prompt.root) + b"/"
        self._seen: dict[bytes, Entry | None] = {}
        self._twins: set[bytes] = set()
        self._unfinished: set[bytes] = set()
        self._stepped_back = _stepped_back(prompt) if request.kind == "undo" else {}
        for record in prompt.records:
            if isinstance(record, Restore):
                self._unfinished |= {each.path for each in record.changes}
            elif isinstance(record, Restored):
                self._unfinished = set()
        for folder in {path.rpartition(b"/")[0] for path in self._unfinished}:
            with suppress(OSError):
                os.unlink(self.base + join(folder, temporary_name(prompt.id)))

    def plan(self, wanted: list[Change]) -> Plan:
        spellings = Counter(_folded(each.path) for each in wanted)
        self._twins = {each.path for each in wanted if spellings[_folded(each.path)] > 1}
        unsaved_sizes = {c.after.size for c in wanted if c.after and as_file(c.after) and not c.after.saved}
        actions: dict[bytes, Change] = {}
        left = []
        for change in sorted(wanted, key=lambda each: each.path, reverse=True):  # a folder's content comes before it
            try:
                now = self._now(change.path)
                why = None if same(now, change.after) else self._obstacle(change, now, actions, unsaved_sizes)
            except OSError:
                left.append(Left(change.path, "cannot_save"))
                continue
            if why and not (why in FORCEABLE and self.request.force):
                left.append(Left(change.path, why))
            elif not same(now, change.after):
                actions[change.path] = Change(change.path, now, change.after, why is not None)
        for path in [path for path, each in actions.items() if each.after]:
            if not self._make_way(path, actions):
                del actions[path]
                left.append(Left(path, "blocked"))
        paths = self.request.paths
        left = [each for each in left if not paths or any(within(each.path, path) for path in paths)]
        return Plan(self.request.kind, [actions[path] for path in sorted(actions)], sorted(left), [])

    def _obstacle(self, change: Change, now: Entry | None, actions: dict[bytes, Change], sizes: set[int]) -> Why | None:
        expected, target = change.before, change.after
        if any(each and each.flags & DERIVED for each in (expected, target)):
            return "derived"
        if target and not target.saved:
            return "not_saved"
        # A large file may be all that is left of another, if the prompt moved it.
        if expected and as_file(expected) and not expected.saved and expected.size in sizes:
            return "moved"
        if expected and expected.flags & REPOSITORY:
            return "repository"
        if (now and not now.saved) or (expected and expected.is_folder and expected.flags & SKIPPED):
            return "cannot_save"
        if now and now.is_folder and not (target and target.is_folder):
            inside = (actions.get(join(change.path, name)) for name in os.listdir(self.base + change.path))
            if not all(each and not each.after for each in inside):
                return "not_empty"
        halfway = change.path in self._unfinished and not as_file(now)
        if not (same(now, expected) or same(now, self._stepped_back.get(change.path, expected)) or halfway):
            return "changed"
        return "unsure" if change.unsure else None

    def _make_way(self, path: bytes, actions: dict[bytes, Change]) -> bool:
        """Adds the folders that a path needs. Returns False if a file or a link is in the place of one."""
        for parent in reversed(list(parents(path))):
            action = actions.get(parent)
            will_be = action.after if action else self._now(parent)
            if will_be is None:
                actions[parent] = Change(parent, self._now(parent), Entry(stat.S_IFDIR | 0o755))
            elif not will_be.is_folder:
                return False
        return True

    def _now(self, path: bytes) -> Entry | None:
        if path not in self._seen:
            self._seen[path] = self._read(path)
        return self._seen[path]

    def _read(self, path: bytes) -> Entry | None:
        """Reads what is at a path, through no link."""
        parent, _, name = path.rpartition(b"/")
        if parent and not ((above := self._now(parent)) and above.is_folder):
            return None
        try:
            status = os.lstat(self.base + path)
        except FileNotFoundError:
            return None
        # On macOS, a file that was renamed from Notes to notes still answers to Notes.
        if path in self._twins and name not in os.listdir(self.base + parent):
            return None
        entry = Entry(mode_of(status), status.st_size, b"", hash(stamp_fields(status)))
        if entry.is_folder or not entry.mode or entry.size > MAX_REPLACED:
            return entry
        return replace(entry, oid=blob_id(read_file(self.base + path, status)))


def _folded(path: bytes) -> str:
    return unicodedata.normalize("NFD", os.fsdecode(path)).casefold()
