"""Knows which folders nothing has touched since their last scan, so that the save before a command can skip them.

Linux queues an inotify event before the call that changed a file returns. So a folder that was watched before it was
scanned, and has had no event, is as that scan found it. A folder that cannot be watched is scanned every time.
"""

import os
import stat
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

TREES = 4
SHARE_OF_WATCHES = 4 * TREES
"""All trees together take a quarter of the user's watches at most, since editors need them too."""
LOCAL_FILE_SYSTEMS = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
"""On any other, such as NFS or a virtual machine's shared folder, a change from elsewhere gives no event."""


class Watch:
    """Watches one tree's folders. Use it only while that tree's store is locked."""

    def __init__(self, device: int) -> None:
        from inotify_simple import INotify, flags

        self.untouched: set[bytes] = set()
        self._scanned: set[bytes] = set()
        """Those that count as untouched once the scan under way is saved."""
        self._device, self._paths = device, dict[int, bytes]()
        self._limit = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // SHARE_OF_WATCHES
        self._leaving = flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        self._mask = self._leaving | flags.CREATE | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB
        self._flags = flags
        self._inotify: Any = INotify()  # type: ignore[no-untyped-call]
        weakref.finalize(self, self._inotify.close)

    def begin_scan(self) -> None:
        """Takes the folders that have had an event out of `untouched`."""
        self._scanned.clear()
        is_folder, overflow, removed = map(int, (self._flags.ISDIR, self._flags.Q_OVERFLOW, self._flags.IGNORED))
        for watch, mask, _, _ in self._inotify.read(timeout=0):
            # A folder that goes takes its subfolders' watches along, and others may come under their names.
            if mask & overflow or (mask & is_folder and mask & self._leaving):
                self.untouched.clear()
            elif watch in self._paths:
                self.untouched.discard(self._paths[watch])
            if mask & removed:
                self._paths.pop(watch, None)

    def add(self, path: bytes, descriptor: int) -> None:
        """Watches an open folder. Call it before anything is read from the folder."""
        if path in self.untouched or len(self._paths) >= self._limit or os.fstat(descriptor).st_dev != self._device:
            return
        with suppress(OSError):
            watch = self._inotify.add_watch(f"/proc/self/fd/{descriptor}", self._mask)
            if (earlier := self._paths.get(watch, path)) != path:
                self.untouched.discard(earlier)
                self._scanned.discard(earlier)
            self._paths[watch] = path
            self._scanned.add(path)

    def note_contents(self, path: bytes, statuses: Iterable[os.stat_result] | None) -> None:
        """Gives up on a folder that could not be listed, or that has a file which a hard link elsewhere can change."""
        if statuses is None or (
            path in self._scanned and any(each.st_nlink > 1 and not stat.S_ISDIR(each.st_mode) for each in statuses)
        ):
            self._scanned.discard(path)
            self.untouched.discard(path)

    def end_scan(self) -> None:
        """Notes that the scan's snapshot is saved."""
        self.untouched |= self._scanned


def watch_of(store: Path, root: Path) -> Watch | None:
    """Returns this process's watch on a tree, or None where it can have none."""
    with suppress(OSError):
        status = root.stat()
        return _watch_of(store, root, status.st_dev, status.st_ino)
    return None


@lru_cache(TREES)
def _watch_of(store: Path, root: Path, device: int, inode: int) -> Watch | None:
    """Makes a watch. The store and the inode are part of the cache's key alone."""
    import psutil

    mounts = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((mounts[str(each)] for each in (root, *root.parents) if str(each) in mounts), "")
    return Watch(device) if sys.platform == "linux" and kind in LOCAL_FILE_SYSTEMS else None
