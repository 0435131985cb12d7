"""Finds which of a harness's logs have changed since they were imported, and where to read on in each."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from sidecar.harnesses.log_lines import LogError, Mark
from sidecar.harnesses.log_reader import Complain, LogReader
from sidecar.importer.logged_turns import key_of
from sidecar.store.logs import LogFile

EDGE_BYTES = 4096


class Changed(NamedTuple):
    path: Path
    began: int
    found: LogFile
    """As it is now, with no mark."""
    since: Mark | None
    """None unless it has only grown."""

    @property
    def unread(self) -> int:
        return self.found.size - (self.since.offset if self.since else 0)


def changed_logs(
    reader: LogReader, known: Mapping[int, LogFile], terms: int, complain: Complain
) -> tuple[list[Changed], int]:
    """Those to read, with originals before their forks and parents before their subagents, and the number of others."""
    changed, same = [], 0
    for path in reader.find(reader.home, complain):
        try:
            status, key = path.stat(), key_of(os.fsencode(path.absolute()))
            size, before = status.st_size, known.get(key)
            before = before if before and before.terms == terms else None
            if before and (before.size, before.modified) == (size, status.st_mtime_ns):
                same += 1
            elif size and stat.S_ISREG(status.st_mode):
                grown = before and before.mark and before.size < size and before.edges == _edges(path, before.size)
                since = msgspec.json.decode(before.mark, type=Mark) if before and grown else None
                found = LogFile(key, size, status.st_mtime_ns, _edges(path, size), terms, "")
                with reader.open(path) as log:
                    changed.append(Changed(path, log.began, found, since))
        except OSError as error:
            complain(path, f"cannot be read: {error.strerror}. It was skipped.")
        except LogError as error:
            complain(path, f"{error}. It was skipped.")
    return sorted(changed, key=lambda log: (log.began, log.found.modified)), same


def _edges(path: Path, size: int) -> int:
    """A digest of the two ends of a file's first `size` bytes."""
    length = min(size, EDGE_BYTES)
    with path.open("rb", buffering=0) as file:
        return key_of(file.read(length) + os.pread(file.fileno(), length, size - length))
