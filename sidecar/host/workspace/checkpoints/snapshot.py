"""Holds a tree as the last scan saw it. Each folder stays encoded until it is needed, so loading it is cheap."""

from collections.abc import Iterator
from operator import attrgetter

import msgspec
from msgspec import Raw, Struct

from sidecar.host.workspace.checkpoints.records import Entry, join

UNKNOWN = Entry(0)
"""Stands for a path that no scan has looked at."""

stamp_fields = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")
_decode_entries = msgspec.msgpack.Decoder(dict[bytes, Entry]).decode


class Folder(Struct, array_like=True, frozen=True, gc=False):
    listed: int
    """The folder's own stamp when `names` was read, or 0 to read them again."""
    names: bytes
    """Its names, joined with slashes."""
    stamp: int
    """One hash of the stamps of all that it holds, or 0 to compare them one by one."""
    subfolders: tuple[bytes, ...]
    """The paths of those that are looked into."""
    encoded: Raw

    def entries(self) -> dict[bytes, Entry]:
        return _decode_entries(self.encoded)


class Snapshot(Struct, dict=True):
    folders: dict[bytes, Folder] = {}
    max_file: int = 0
    """The size limit under which it was made."""

    def __post_init__(self) -> None:
        self._decoded: dict[bytes, dict[bytes, Entry]] = {}

    def at(self, path: bytes) -> Entry | None:
        """Returns what was at a path, None if nothing was, or UNKNOWN."""
        parent, _, name = path.rpartition(b"/")
        if parent in self.folders:
            if parent not in self._decoded:
                self._decoded[parent] = self.folders[parent].entries()
            return self._decoded[parent].get(name)
        above = self.at(parent) if parent else UNKNOWN
        return UNKNOWN if above is UNKNOWN or (above and above.is_folder) else None

    def folders_under(self, path: bytes) -> Iterator[tuple[bytes, Folder]]:
        waiting = [path]
        while waiting:
            if folder := self.folders.get(path := waiting.pop()):
                yield path, folder
                waiting += folder.subfolders

    def under(self, path: bytes) -> Iterator[tuple[bytes, Entry]]:
        """Yields all that was inside a folder, at any depth."""
        for parent, folder in self.folders_under(path):
            for name, entry in folder.entries().items():
                yield join(parent, name), entry
