"""Finds what differs in a tree from its snapshot, and saves the new content.

An unchanged folder costs one `lstat` for each name in it. Git's own scan is no faster, and is blind to modes, empty
folders and nested repositories. So git is asked only what is ignored, and which files it already holds.
"""

import os
import stat
import time
from binascii import unhexlify
from collections.abc import Container
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sidecar.host.workspace.checkpoints.git import TOO_SLOW, Git, IgnoreRules, Index
from sidecar.host.workspace.checkpoints.objects import Objects
from sidecar.host.workspace.checkpoints.records import (
    DERIVED,
    IGNORED,
    LARGE,
    MB,
    RECENT,
    REPOSITORY,
    SKIPPED,
    TRACKED,
    UNREADABLE,
    Change,
    Entry,
    TooBigError,
    parents,
    same,
)
from sidecar.host.workspace.checkpoints.snapshot import UNKNOWN, Folder, Snapshot, stamp_fields
from sidecar.host.workspace.checkpoints.watch import Watch
from sidecar.host.workspace.projects import git_folders

MAX_FILES = 500_000
IGNORED_FOLDER_FILES, IGNORED_FOLDER_BYTES = 1000, 50 * MB
"""An ignored folder with more than this is not looked into."""
IGNORED_SCAN_FILES, IGNORED_SCAN_BYTES = 5000, 200 * MB
"""One scan saves no more of ignored files than this."""
MANY_READS = 2000
"""After reading so many files of a repository, as after a switch of branch, a scan tries its index for the rest."""

DEPENDENCIES = frozenset(
    b"node_modules bower_components __pycache__ .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache .gradle .next "
    b".nuxt .svelte-kit .turbo .parcel-cache .dart_tool .stack-work".split()
)
"""These folders are left out unless git tracks files in them."""
BUILD_OUTPUT = frozenset(
    b"build _build .build dist out target obj vendor deps Pods DerivedData coverage htmlcov .cache".split()
)
"""These are left out only where they are ignored, since some projects keep source under such names."""
MARKERS = (b"pyvenv.cfg", b"CACHEDIR.TAG")


def read_file(path: bytes, status: os.stat_result) -> bytes:
    """Returns a file's content, or a link's target. It follows no link and waits on no pipe put there meanwhile."""
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(status.st_size + 1) or b""


def mode_of(status: os.stat_result) -> int:
    """Returns the kind and permissions, or 0 for a socket, pipe or device. A link has no permissions of its own."""
    mode = status.st_mode
    return mode if stat.S_ISREG(mode) or stat.S_ISDIR(mode) else stat.S_IFLNK if stat.S_ISLNK(mode) else 0


class _Repository:
    """The repository that a part of the tree belongs to. The root is one even if it has no .git."""

    def __init__(self, scan: "Scan", path: bytes) -> None:
        self.scan, self.prefix = scan, len(path) + bool(path)
        self.top = scan.root / os.fsdecode(path)
        self.index: Index | None = None
        self.reads = 0

    @cached_property
    def git(self) -> Git:
        return Git.of(self.top, self.scan.deadline)

    @cached_property
    def _rules(self) -> IgnoreRules:
        return self.scan.enter_context(IgnoreRules(self.git, self.scan.objects.git.git_dir))

    @cached_property
    def _tracked_folders(self) -> set[bytes]:
        folders = {path.rpartition(b"/")[0] for path in (self.index.entries if self.index else ())}
        return folders.union(*map(parents, folders))

    def ignores(self, path: bytes) -> bool:
        return self._rules.match(path[self.prefix :])

    def indexes(self, folder: bytes) -> bool:
        """Tells whether the index, if it was read, has files in a folder."""
        return bool(self.index) and folder[self.prefix :] in self._tracked_folders

    def borrow(self) -> None:
        """Links the repository's objects and reads its index, less the blobs that are not their files' bytes."""
        self.index = index = self.git.index()
        if index.entries:
            self.scan.objects.link(git_folders(self.top)[1] / "objects")
            entries = list(index.entries.values())
            for entry, size in zip(entries, self.scan.objects.sizes([each[0] for each in entries]), strict=True):
                if size != entry[3]:  # its line ends were converted, or the object could not be linked
                    index.entries[entry[1]] = (b"", *entry[1:])


class Scan(ExitStack):
    """One look at a tree. `changes` holds what differs from `old`."""

    def __init__(self, root: Path, objects: Objects, old: Snapshot, max_file: int, data: Path) -> None:
        super().__init__()
        self.root, self.objects, self.old, self.deadline = root, objects, old, objects.git.deadline
        self.new = Snapshot({}, max_file)
        self.changes: list[Change] = []
        self.repositories: list[bytes] = []
        self._base, self._data = os.fsencode(root) + b"/", os.fsencode(data)
        self._began = time.time_ns()
        self._known: dict[bytes, _Repository] = {}
        self._created: set[bytes] = set()
        self._files = self._ignored_files = self._ignored_bytes = 0

    def whole(self, watch: Watch | None, skipped: Container[bytes]) -> Snapshot:
        """Scans the tree, and has `watch` follow each folder. Those in `skipped` are known not to differ."""
        waiting = [(b"", self._repository(b""))]
        while waiting:
            path, repository = waiting.pop()
            self._check_limits()
            was = self.old.folders.get(path)
            # A repository's top folder is always listed, so that its refs are read.
            if was and path in skipped and self.old.max_file == self.new.max_file and b".git" not in was.names:
                self.new.folders[path] = was
                self._files += was.names.count(b"/")
                waiting += [(each, repository) for each in was.subfolders]
                continue
            try:
                listed, names, statuses = self._list(path, watch)
            except OSError:  # it is unreadable, or went just now: what it held is not known to be gone
                self.new.folders.update(self.old.folders_under(path))
                if watch:
                    watch.note_contents(path, None)
                continue
            if watch:
                watch.note_contents(path, statuses)
            if b".git" in names:
                self.repositories.append(path)
                repository = self._repository(path)
                if not was:
                    repository.borrow()
            self._files += len(names)
            stamp = hash((listed, *map(stamp_fields, statuses)))
            if not (was and listed and was.stamp == stamp and self.old.max_file == self.new.max_file):
                was = self._compare(path, repository, dict(zip(names, statuses, strict=True)), listed, stamp)
            self.new.folders[path] = was
            if was.subfolders:
                waiting += [(each, repository) for each in was.subfolders]
        return self.new

    def one(self, path: bytes, old: Entry | None) -> Entry | None:
        """Looks at one path, and not into it."""
        above = list(parents(path))
        try:
            if any(stat.S_ISLNK(os.lstat(self._base + each).st_mode) for each in above):
                return None
            status = os.lstat(self._base + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(status.st_mode):
            return Entry(status.st_mode, flags=old.flags if old and old.is_folder else 0)
        top = next((each for each in above if os.path.lexists(self._base + each + b"/.git")), b"")
        return self._file(path, status, None if old is UNKNOWN else old, self._repository(top))

    def _repository(self, path: bytes) -> _Repository:
        if path not in self._known:
            self._known[path] = _Repository(self, path)
        return self._known[path]

    def _check_limits(self) -> None:
        if self._files > MAX_FILES:
            raise TooBigError(f"it has over {MAX_FILES:,} files")
        if time.monotonic() > self.deadline:
            raise TooBigError(TOO_SLOW)

    def _is_recent(self, status: os.stat_result) -> bool:
        """Tells whether another write could still get the same time. Some file systems count in two seconds."""
        ctime = status.st_ctime_ns
        return ctime > self._began - (20_000_000 if ctime % 10_000_000 else 2_000_000_000)

    def _list(self, path: bytes, watch: Watch | None) -> tuple[int, list[bytes], list[os.stat_result]]:
        try:
            folder = os.open(self._base + path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            if path:
                raise
            return 0, [], []
        try:
            if watch:
                watch.add(path, folder)
            own, was, lstat = os.fstat(folder), self.old.folders.get(path), os.lstat
            listed = hash(stamp_fields(own))
            if was and was.listed == listed:
                joined = was.names
            else:
                joined, listed = os.fsencode("/".join(os.listdir(folder))), 0 if self._is_recent(own) else listed
            names = joined.split(b"/") if joined else []
            if self._files + len(names) > MAX_FILES:
                self._files += len(names)
                self._check_limits()
            try:
                return listed, names, [lstat(name, dir_fd=folder) for name in names]
            except FileNotFoundError:
                found = {}
                for name in names:
                    with suppress(FileNotFoundError):
                        found[name] = lstat(name, dir_fd=folder)
                return 0, list(found), list(found.values())
        finally:
            os.close(folder)

    def _compare(
        self, path: bytes, repository: _Repository, found: dict[bytes, os.stat_result], listed: int, stamp: int
    ) -> Folder:
        was = self.old.folders.get(path)
        old = was.entries() if was else {}
        new: dict[bytes, Entry] = {}
        subfolders, prefix = [], path and path + b"/"
        index, inner = repository.index, prefix[repository.prefix :]
        for name, status in found.items():
            # This is nearly every file of a first checkpoint, so for speed it does not go through `_file`.
            if index and not was and stat.S_ISREG(status.st_mode) and (blob := index.blob(inner + name, status)):
                new[name] = Entry(status.st_mode, status.st_size, unhexlify(blob), hash(stamp_fields(status)), TRACKED)
                continue
            entry: Entry | None
            if stat.S_ISDIR(status.st_mode):
                entry = self._folder(prefix + name, status, old.get(name), repository)
                if not entry.flags & SKIPPED:
                    subfolders.append(prefix + name)
            elif not (entry := self._file(prefix + name, status, old.get(name), repository)):
                continue
            new[name] = entry
            if entry.flags & RECENT:
                stamp = 0
        # A folder that was there but is looked into for the first time holds nothing that is known to be new.
        if was or path in self._created:
            for name in old | new:
                if not same(before := old.get(name), after := new.get(name)):
                    self._changed(prefix + name, before, after)
        return Folder(listed, b"/".join(found), stamp, tuple(subfolders), msgspec.Raw(msgspec.msgpack.encode(new)))

    def _changed(self, path: bytes, before: Entry | None, after: Entry | None) -> None:
        self.changes.append(Change(path, before, after))
        was_folder, is_folder = before and before.is_folder, after and after.is_folder
        if was_folder and not is_folder:
            self.changes += [Change(inner, entry, None) for inner, entry in self.old.under(path)]
        elif is_folder and not was_folder:
            self._created.add(path)

    def _folder(self, path: bytes, status: os.stat_result, old: Entry | None, repository: _Repository) -> Entry:
        stamp = hash(stamp_fields(status))
        if old and old.is_folder and (old.stamp == stamp or not old.flags & (DERIVED | LARGE)):
            return Entry(status.st_mode, 0, b"", stamp, old.flags)
        return Entry(status.st_mode, 0, b"", stamp, self._why_skipped(path, repository))

    def _why_skipped(self, path: bytes, repository: _Repository) -> int:
        name, full = path.rpartition(b"/")[2], self._base + path
        if name == b".git":
            return REPOSITORY
        if full == self._data:
            return DERIVED
        if repository.indexes(path):
            return 0
        flags = 0
        if name in DEPENDENCIES or any(os.path.lexists(full + b"/" + marker) for marker in MARKERS):
            flags = DERIVED
        elif not os.path.lexists(full + b"/.git") and repository.ignores(path):
            flags = DERIVED if name in BUILD_OUTPUT else LARGE if self._is_large(full) else 0
        return 0 if flags and not repository.index and repository.git.tracks(path[repository.prefix :]) else flags

    def _is_large(self, folder: bytes) -> bool:
        files, size, waiting = 0, 0, [folder]
        while waiting:
            with suppress(OSError), os.scandir(waiting.pop()) as listing:
                for each in listing:
                    if not each.is_dir(follow_symlinks=False):
                        bytes_ = each.stat(follow_symlinks=False).st_size
                        size += bytes_ if bytes_ <= self.new.max_file else 0
                    elif each.name not in DEPENDENCIES:
                        if os.path.lexists(each.path + b"/.git"):
                            continue
                        waiting.append(each.path)
                    if (files := files + 1) > IGNORED_FOLDER_FILES or size > IGNORED_FOLDER_BYTES:
                        return True
        return False

    def _file(self, path: bytes, status: os.stat_result, old: Entry | None, repository: _Repository) -> Entry | None:
        stamp, size = hash(stamp_fields(status)), status.st_size
        unchanged = old and old.stamp == stamp
        if old and unchanged and not old.flags & RECENT and (old.oid or self.old.max_file == self.new.max_file):
            return old
        if not (mode := mode_of(status)):
            return None
        flags = old.flags & TRACKED if old else 0
        if index := repository.index:
            inner = path[repository.prefix :]
            if blob := index.blob(inner, status):
                return Entry(mode, size, unhexlify(blob), stamp, TRACKED)
            flags = TRACKED if inner in index.entries else 0
        if path == b".git":  # a worktree's pointer, which is the project's repository and so is never written
            return Entry(mode, size, b"", stamp, REPOSITORY | IGNORED)
        if old and unchanged:
            flags |= old.flags & IGNORED
        elif not flags and repository.ignores(path):
            flags = IGNORED
        entry = Entry(mode, size, b"", stamp, flags | RECENT * self._is_recent(status))
        return self._save(path, status, entry, repository)

    def _save(self, path: bytes, status: os.stat_result, entry: Entry, repository: _Repository) -> Entry | None:
        self._check_limits()
        if entry.size > self.new.max_file:
            return entry
        if entry.flags & IGNORED:
            self._ignored_files += 1
            self._ignored_bytes += entry.size
            if self._ignored_files > IGNORED_SCAN_FILES or self._ignored_bytes > IGNORED_SCAN_BYTES:
                return replace(entry, flags=entry.flags | LARGE)
        repository.reads += 1
        if repository.reads == MANY_READS and not repository.index:
            repository.borrow()
        try:
            content = read_file(self._base + path, status)
        except FileNotFoundError:
            return None
        except OSError:
            return replace(entry, flags=entry.flags | UNREADABLE)
        return replace(entry, oid=self.objects.put(content))
