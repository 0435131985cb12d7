"""Writes the actions of an undo or a redo into a tree. A file is replaced in one step, so it is never half there."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sidecar.host.workspace.checkpoints.attribution import Tree
from sidecar.host.workspace.checkpoints.objects import blob_id, private
from sidecar.host.workspace.checkpoints.records import Change, Entry, as_file, join, parents
from sidecar.host.workspace.checkpoints.scan import read_file
from sidecar.host.workspace.checkpoints.snapshot import stamp_fields

CHANGED = "it changed just now"


def temporary_name(prompt: str) -> bytes:
    return f".sidecar-undo-{prompt}".encode()


class Writer:
    def __init__(self, tree: Tree, prompt: str) -> None:
        self._objects, self._temporary = tree.objects, temporary_name(prompt)
        self._objects.room = float("inf")
        self._base = os.fsencode(tree.store.root) + b"/"
        self._failed: dict[bytes, str] = {}

    def save_replaced(self, actions: list[Change]) -> None:
        """Saves each file that is about to be replaced or deleted. One that has changed since the plan is left."""
        for action in actions:
            if old := as_file(action.before):
                content = None
                with self._trying(action.path):
                    content = read_file(self._base + action.path, os.lstat(self._base + action.path))
                if content is not None and self._objects.put(content, durable=True) != old.oid:
                    self._failed[action.path] = CHANGED

    def write(self, actions: list[Change]) -> dict[bytes, str]:
        """Carries out actions that are in order of path. Returns the paths at which it could not, each with why."""
        os.makedirs(self._base, exist_ok=True)
        modes = self._open_folders(actions)
        for action in reversed(actions):
            old, new = action.before, action.after
            if old and (not new or old.is_folder != new.is_folder) and action.path not in self._failed:
                with self._trying(action.path):
                    self._remove(action.path, old)
                    modes.pop(action.path, None)
        with self._objects.reader() as read:
            for action in actions:
                if not (new := action.after) or action.path in self._failed:
                    continue
                with self._trying(action.path):
                    self._check_way(action.path)
                    if not new.is_folder:
                        self._replace(action, new, read)
                        continue
                    if not (action.before and action.before.is_folder):
                        os.mkdir(self._base + action.path, stat.S_IMODE(new.mode) | stat.S_IRWXU)
                    modes[action.path] = new.mode
        for path in sorted(modes, reverse=True):
            with self._trying(path):
                os.chmod(self._base + path, stat.S_IMODE(modes[path]))
        return self._failed

    @contextmanager
    def _trying(self, path: bytes) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failed[path] = error.strerror or str(error)

    def _open_folders(self, actions: list[Change]) -> dict[bytes, int]:
        """Makes read-only folders writable for the time being, and returns their modes."""
        modes = {}
        for folder in {each.path.rpartition(b"/")[0] for each in actions}:
            with suppress(OSError):
                self._check_way(folder)
                mode = os.lstat(self._base + folder).st_mode
                if stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
                    os.chmod(self._base + folder, mode | stat.S_IWUSR)
                    modes[folder] = mode
        return modes

    def _check_way(self, path: bytes) -> None:
        """Raises OSError unless all above a path is a real folder: a link would lead out of the tree."""
        if not all(stat.S_ISDIR(os.lstat(self._base + each).st_mode) for each in parents(path)):
            raise OSError(0, "a file or a link is in the place of its folder")

    def _check_unchanged(self, path: bytes, old: Entry | None) -> None:
        try:
            stamp = hash(stamp_fields(status := os.lstat(self._base + path)))
        except FileNotFoundError:
            return
        # Replacing one name of a hard-linked file changes the stamp of the others.
        if not old or (stamp != old.stamp and blob_id(read_file(self._base + path, status)) != old.oid):
            raise OSError(0, CHANGED)

    def _remove(self, path: bytes, old: Entry) -> None:
        self._check_way(path)
        if old.is_folder:
            os.rmdir(self._base + path)
        else:
            self._check_unchanged(path, old)
            os.unlink(self._base + path)

    def _replace(self, action: Change, new: Entry, read: Callable[[bytes], bytes]) -> None:
        content = read(new.oid)
        temporary = self._base + join(action.path.rpartition(b"/")[0], self._temporary)
        try:
            if stat.S_ISLNK(new.mode):
                os.symlink(content, temporary)
            else:
                with open(temporary, "xb", opener=private) as file:
                    file.write(content)
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(new.mode))
            self._check_unchanged(action.path, as_file(action.before))
            os.replace(temporary, self._base + action.path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
