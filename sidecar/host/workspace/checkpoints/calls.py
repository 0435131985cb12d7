"""Makes checkpoints for a harness, before and after each call that may write."""

import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sidecar.host.workspace.checkpoints.attribution import Tree
from sidecar.host.workspace.checkpoints.git import NO_GIT, Git
from sidecar.host.workspace.checkpoints.lost_work import lost_work
from sidecar.host.workspace.checkpoints.net import differing, net_changes
from sidecar.host.workspace.checkpoints.prune import DAY_S, prune
from sidecar.host.workspace.checkpoints.records import (
    DERIVED,
    IGNORED,
    LARGE,
    MB,
    REPOSITORY,
    UNREADABLE,
    Began,
    Entry,
    FileChange,
    Gap,
    Prompt,
    Step,
    TooBigError,
    UnprotectedError,
    cause_of,
    file_changes,
    parents,
)
from sidecar.host.workspace.checkpoints.snapshot import UNKNOWN, Snapshot
from sidecar.host.workspace.checkpoints.store import Held, OpenCall, Running, Store, started_at
from sidecar.paths import write_atomically
from sidecar.protocol.checkpoints import CheckpointSettings

RETRY_S = 600
"""How long a tree that was too big is left alone."""
MAX_TOLD = 1000
FAILURES = (UnprotectedError, OSError, ValueError)

Reason = Literal["outside", "too_large", "unreadable", "ignored_folder", "repository", "no_checkpoint"]
_told: set[tuple[Path, str]] = set()
"""What this process has told of, for when the disk is too full to note it there."""


class Saved(NamedTuple):
    ok: bool
    notice: str = ""
    """What to tell the person. A session gets each cause once."""
    files: Sequence[FileChange] = ()
    """What the prompt's background calls were found to have changed since the last look."""


class Outcome(NamedTuple):
    ok: bool
    """The call's change is known in full."""
    notice: str = ""
    files: Sequence[FileChange] = ()
    lost: Sequence[str] = ()
    """The files whose uncommitted changes, by a person, the call discarded."""


class Unsaved(NamedTuple):
    path: Path
    reason: Reason


def root_of(data: Path, folder: Path | str) -> Path:
    """Returns the working tree around a folder, or else the folder. A repository of the home folder does not count."""
    start = Path(os.path.realpath(folder))
    tops = [top for top in (start, *start.parents) if not _holds_home(top)]
    found = next((top for top in tops if os.path.lexists(top / ".git")), None)
    # A tree stays one after its .git was deleted.
    return found or next((top for top in tops if any((Store.of(data, top).folder / "linked").glob("*"))), start)


def _holds_home(folder: Path) -> bool:
    return Path(os.path.realpath(Path.home())).is_relative_to(folder)


class Checkpoints:
    """The checkpoints of the tree around a folder. A method blocks for about `timeout_s` at most, and never raises."""

    def __init__(self, data: Path, folder: Path | str, limits: CheckpointSettings, timeout_s: float = 10) -> None:
        self.data, self.limits, self.timeout_s = Path(os.path.realpath(data)), limits, timeout_s
        self.root = root_of(self.data, folder)
        self.store = Store.of(self.data, self.root)

    def begin_prompt(self, prompt: Prompt) -> None:
        """Notes that a prompt runs, or runs again, and ends its session's earlier one."""
        with suppress(*FAILURES), self._tree() as tree:
            running = tree.activity.prompts.items()
            earlier = [id_ for id_, each in running if each.session == prompt.session and id_ != prompt.id]
            self._hear(tree, prompt)
            tree.end_prompts(earlier if prompt.session else ())

    def end_prompt(self, prompt: Prompt) -> Outcome:
        """Notes that a prompt has ended, and returns what the calls that it left open have changed since the last look.

        Then it prunes, if that is due, which may take longer than the timeout.
        """
        outcome = Outcome(False)
        with suppress(*FAILURES):
            with self._tree() as tree:
                if running := tree.activity.prompts.get(prompt.id):
                    running.heard = time.time()
                    tree.end_prompts([prompt.id])
            outcome = Outcome(True, "", file_changes(tree.unreported.get(prompt.id, ())))
            if tree.activity.room < 0 or time.time() - tree.activity.pruned > DAY_S:
                self._prune()
        return outcome

    def before(
        self, prompt: Prompt, call: str, files: Iterable[Path | str] | None = None, expected: Iterable[Path | str] = ()
    ) -> Saved:
        """Saves the files that a call names or, with None, the whole tree. Asked again, it starts the call afresh.

        `expected` are paths that a command is thought to write. They settle whose change it is when two agents run.
        """
        try:
            paths = self._inside(expected if files is None else files)
            with self._tree() as tree:
                self._hear(tree, prompt)
                self._close(tree, prompt, call)
                tree.end_dead_prompts(prompt.id)
                if files is None:
                    self._look(tree)
                else:
                    tree.look_at(paths)
                size = self.store.journal(prompt.id).size()
                tree.activity.calls.append(OpenCall(prompt.id, call, paths, files is None, size))
        except FAILURES as error:
            return Saved(False, self._failed(prompt, call, error))
        return Saved(True, "", file_changes(tree.unreported.get(prompt.id, ())))

    def wait(self, prompt: Prompt, calls: Collection[str]) -> None:
        """Notes that calls wait for approval. Asked again, it looks, to part a person's edits from what will follow."""
        with suppress(*FAILURES), self._tree() as tree:
            waiting = [each for each in tree.activity.calls if each.prompt == prompt.id and each.call in calls]
            if any(each.whole for each in waiting):
                tree.look()
            else:
                tree.look_at([path for each in waiting for path in each.paths])
            for each in waiting:
                each.held = each.held or Held(tree.commits)

    def cancel(self, prompt: Prompt, call: str) -> None:
        """Forgets a call that did not run after all."""
        with suppress(*FAILURES), self._tree() as tree:
            self._close(tree, prompt, call)

    def after(self, prompt: Prompt, call: str, *, background: bool = False, ran_at: float = 0) -> Outcome:
        """Returns what a call changed. For one that waited for approval, it had not begun to run before `ran_at`.

        A call that goes on in the background stays open until its prompt ends, or until this is asked again. What
        changes between other calls is then its change, but unsure.
        """
        try:
            with self._tree() as tree:
                opened = next((c for c in tree.activity.calls if (c.prompt, c.call) == (prompt.id, call)), None)
                if not opened:
                    return Outcome(False)
                self._hear(tree, prompt)
                try:
                    tree.end_dead_prompts(prompt.id)
                    if opened.whole:
                        tree.look(opened)
                    else:
                        tree.look_at(opened.paths, opened)
                except FAILURES:
                    opened.background = opened.whole  # a later look may still find its change
                    raise
                finally:
                    tree.release(opened, ran_at)
                journal = self.store.journal(prompt.id)
                steps = (
                    each for each in journal.records(opened.offset) if isinstance(each, Step) and each.call == call
                )
                changes = differing(net_changes(steps))
                if background and opened.whole:
                    opened.background, opened.offset = True, journal.size()
                else:
                    self._close(tree, prompt, call)
                lost = lost_work(tree, changes)
        except FAILURES as error:
            return Outcome(False, self._failed(prompt, call, error))
        if tree.activity.room < -self.limits.max_disk_mb * MB / 20:  # a prompt may run all night
            with suppress(*FAILURES):
                self._prune()
        files, notice = file_changes(changes), ""
        if unsaved := next((file for file in files if not file.saved and not file.ignored), None):
            cause = f"a file over {self.limits.max_file_mb:g} MB (checkpoints.max_file_mb), or one that is unreadable"
            notice = self._once(prompt, "size", f"{unsaved.path!r} was changed, and no checkpoint holds {cause}.")
        return Outcome(opened.whole or bool(opened.paths), notice, files, lost)

    def unsaved(self, paths: Iterable[Path | str]) -> list[Unsaved]:
        """Returns what, at or under some paths, neither the last checkpoint nor git's index could bring back.

        Dependency and build folders are not listed, since a tool makes them again.
        """
        present = [Path(os.path.realpath(Path(p).parent), Path(p).name) for p in paths if os.path.lexists(p)]
        found = [Unsaved(path, "outside") for path in present if not path.is_relative_to(self.root)]
        inside = [path for path in present if path.is_relative_to(self.root)]
        try:
            with self._tree() as tree:
                snapshot = Snapshot() if tree.activity.refused[0] > time.time() else tree.snapshot
            return found + [each for path in inside for each in self._unsaved(snapshot, path)]
        except FAILURES:
            return found + [Unsaved(path, "no_checkpoint") for path in inside]

    def _unsaved(self, snapshot: Snapshot, path: Path) -> Iterator[Unsaved]:
        name = b"" if path == self.root else os.fsencode(path.relative_to(self.root))
        # Inside a folder that is not looked into, the folder's reason holds.
        nearest = next((e for each in (name, *parents(name)) if (e := snapshot.at(each)) is not UNKNOWN), None)
        if not snapshot.folders or (name and not nearest):
            yield Unsaved(path, "no_checkpoint")
            return
        for inner, entry in [*([(name, nearest)] if nearest else ()), *snapshot.under(name)]:
            file = self.root / os.fsdecode(inner)
            if not entry.saved and not entry.flags & DERIVED and not self._is_indexed(file, entry):
                yield Unsaved(file, _reason(entry))

    def _is_indexed(self, file: Path, entry: Entry) -> bool:
        top = next((each for each in file.parents if os.path.lexists(each / ".git")), None)
        if not top or entry.flags & (IGNORED | REPOSITORY) or entry.is_folder:
            return False
        name = os.fsencode(file.relative_to(top))
        return bool(Git.of(top, time.monotonic() + self.timeout_s).index(name).blob(name, file.lstat()))

    @contextmanager
    def _tree(self) -> Iterator[Tree]:
        if not self.limits.enabled:
            raise UnprotectedError("")
        if not shutil.which("git"):
            raise UnprotectedError(NO_GIT)
        deadline = time.monotonic() + self.timeout_s
        with self.store.locked(deadline):
            tree = Tree(self.store, self.limits, deadline)
            try:
                yield tree
            finally:
                tree.save()

    def _look(self, tree: Tree) -> None:
        if _holds_home(self.root):
            raise TooBigError("it is the home folder, or holds it")
        if tree.activity.refused[0] > time.time():
            raise TooBigError(tree.activity.refused[1])
        try:
            tree.look(trust_watch=True)
        except TooBigError as error:
            tree.activity.refused = time.time() + RETRY_S, str(error)
            raise

    def _hear(self, tree: Tree, prompt: Prompt) -> None:
        running = tree.activity.prompts.get(prompt.id)
        if not running or prompt.pid not in (0, running.pid):
            if not (journal := self.store.journal(prompt.id)).size():
                journal.append(Began(prompt.key, prompt.session, prompt.harness))
            running = Running(prompt.session, prompt.pid, started_at(prompt.pid) if prompt.pid else None, 0)
        running.heard = time.time()
        tree.activity.prompts[prompt.id] = running

    def _close(self, tree: Tree, prompt: Prompt, call: str) -> None:
        tree.activity.calls = [each for each in tree.activity.calls if (each.prompt, each.call) != (prompt.id, call)]

    def _inside(self, files: Iterable[Path | str]) -> list[bytes]:
        """Returns those of some paths that are in the tree, each as the link that it may be and as what that names."""
        given = [self.root / file for file in files]
        real = {Path(os.path.realpath(file)) for file in given}
        real |= {Path(os.path.realpath(file.parent), file.name) for file in given if file.name != ".."}
        inside = [path.relative_to(self.root) for path in real if self.root in path.parents]
        return sorted(os.fsencode(path) for path in inside if ".git" not in map(str.lower, path.parts))

    def _prune(self) -> None:
        limit = self.limits.max_disk_mb * MB
        room = limit - prune(self.data, self.limits)
        with self._tree() as tree:
            tree.activity.room, tree.activity.pruned = min(max(room, 0), limit / 20), time.time()
            if room < 0:
                tree.activity.refused = time.time() + RETRY_S, "the checkpoints fill checkpoints.max_disk_mb"

    def _failed(self, prompt: Prompt, call: str, error: Exception) -> str:
        """Notes in the journal that a call's change is not known, and returns what to tell the person."""
        if not (cause := cause_of(error)):
            return ""
        with suppress(*FAILURES):  # an append needs no lock, which may be the very thing that failed
            self.store.journal(prompt.id).append(Gap(call, cause))
        if isinstance(error, TooBigError):
            notice = f"What commands change in {self.root} cannot be undone, because {cause}. Edits still can."
        else:
            notice = f"Changes in {self.root} are not being saved and cannot be undone, because {cause}."
        return self._once(prompt, cause, notice)

    def _once(self, prompt: Prompt, cause: str, notice: str) -> str:
        mark, file = Prompt(f"{prompt.session} {cause}").id, self.store.folder.with_suffix(".told")
        marks: list[str] = []
        with suppress(*FAILURES):
            marks = file.read_text().split()
        if mark in marks or (file, mark) in _told:
            return ""
        try:
            write_atomically(file, "\n".join([*marks[-MAX_TOLD:], mark]).encode())
        except OSError:
            _told.add((file, mark))
        return notice


def _reason(entry: Entry) -> Reason:
    reasons: dict[int, Reason] = {REPOSITORY: "repository", LARGE: "ignored_folder", UNREADABLE: "unreadable"}
    return next((reason for flag, reason in reasons.items() if entry.flags & flag), "too_large")
