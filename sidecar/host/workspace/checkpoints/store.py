"""Lays out one tree's store in the data folder, and locks, reads and writes its files.

A journal is only appended to, and the other files are replaced whole. Content is written first, then the journals, then
the snapshot, then the activity: after a kill between two of these, the next scan finds the same change again.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from sidecar.host.workspace.checkpoints.objects import private
from sidecar.host.workspace.checkpoints.records import Change, Entry, Record, RefMove, UnprotectedError
from sidecar.host.workspace.checkpoints.refs import Refs
from sidecar.host.workspace.checkpoints.snapshot import Snapshot

T = TypeVar("T")
SILENT_S = 600
"""A prompt whose harness's process is not known counts as running for so long after it was last heard of."""

_decode_record = msgspec.json.Decoder(Record).decode


def started_at(pid: int) -> float | None:
    """Returns when a process started, which tells it from a later one with its id, or None if it has ended."""
    import psutil

    try:
        process = psutil.Process(pid)
        # On Linux the start is worked out from the boot time, which moves when the clock is set.
        since = psutil.boot_time() if psutil.LINUX else 0
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time() - since
    except psutil.Error:
        return None


class Running(Struct):
    """A prompt that has not been seen to end."""

    session: str
    pid: int
    started: float | None
    heard: float

    def is_alive(self) -> bool:
        if self.started is None:
            return time.time() - self.heard < SILENT_S
        return (started := started_at(self.pid)) is not None and abs(started - self.started) < 2


class Held(Struct):
    """What changed while a call may have been waiting for approval, each with the latest time that it can have."""

    commits: dict[bytes, str]
    """The commit that each repository was at when the wait began."""
    changes: list[tuple[float, Change]] = []
    moves: list[tuple[float, RefMove]] = []


class OpenCall(Struct):
    prompt: str
    call: str
    paths: list[bytes]
    """The files that it writes or, for a command, those that it is expected to."""
    whole: bool
    """It is a command, which may change anything."""
    offset: int
    """The size of the prompt's journal when it began."""
    background: bool = False
    lost_at: float | None = None
    """When its harness was last heard of, if the call's end will never be."""
    held: Held | None = None
    """Set once it waits for approval, until it is known when it began to run."""


class Activity(Struct):
    """What is going on in a tree."""

    prompts: dict[str, Running] = {}
    calls: list[OpenCall] = []
    newer: dict[bytes, Entry | None] = {}
    """Single paths that were looked at since the snapshot."""
    refs: dict[bytes, Refs] = {}
    refused: tuple[float, str] = (0, "")
    """Until when the whole tree is not tried again, and why."""
    room: float = 0
    """The bytes that may be written before the disk use is measured again."""
    pruned: float = 0


class Store:
    def __init__(self, folder: Path, root: Path) -> None:
        self.folder, self.root = folder, root

    @classmethod
    def of(cls, data: Path, root: Path) -> "Store":
        return cls(data.absolute() / "checkpoints" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16], root)

    @classmethod
    def all(cls, data: Path) -> list["Store"]:
        stores = []
        for file in sorted(data.absolute().glob("checkpoints/*/root")):
            with suppress(FileNotFoundError):
                stores.append(cls(file.parent, Path(os.fsdecode(file.read_bytes()))))
        return stores

    def exists(self) -> bool:
        return (self.folder / "root").exists()

    @contextmanager
    def locked(self, deadline: float, *, create: bool = True) -> Iterator[None]:
        """Keeps other threads and processes out. The lock lies beside the store, which can thus be deleted under it."""
        for folder in (self.folder.parent.parent, self.folder.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(f"{self.folder}.lock", "wb", opener=private) as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise UnprotectedError("another process is busy with its checkpoints") from None
                    time.sleep(0.003)
            if create and not self.exists():
                self._create()
            yield

    def _create(self) -> None:
        """Makes the store, which is also a bare repository with no settings."""
        for name in ("", "refs", "objects", "objects/info", "linked", "prompts"):
            (self.folder / name).mkdir(0o700, exist_ok=True)
        self._write("HEAD", b"ref: refs/heads/none\n")
        self._write("objects/info/alternates", b"../linked\n")
        self._write("root", os.fsencode(self.root))

    def _write(self, name: str, content: bytes) -> None:
        with open(f"{self.folder}/incoming", "wb", opener=private) as file:
            file.write(content)
        Path(file.name).replace(self.folder / name)

    def _read(self, name: str, kind: type[T]) -> T:
        """Reads a file. One that a loss of power damaged starts afresh, which costs no journal and no content."""
        try:
            return msgspec.msgpack.decode((self.folder / name).read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            return kind()

    def activity(self) -> Activity:
        return self._read("activity", Activity)

    def snapshot(self) -> Snapshot:
        return self._read("snapshot", Snapshot)

    def save(self, state: Activity | Snapshot) -> None:
        self._write("activity" if isinstance(state, Activity) else "snapshot", msgspec.msgpack.encode(state))

    def journals(self) -> list["Journal"]:
        """Returns the prompts' journals, oldest first."""
        return [Journal(self.folder / "prompts" / name) for name in self._journal_names()]

    def journal(self, prompt: str) -> "Journal":
        """Returns the journal of a prompt's id. If there is none yet, the first record makes it."""
        name = next((name for name in self._journal_names() if name.endswith(prompt)), None)
        return Journal(self.folder / "prompts" / (name or f"{time.time_ns() // 1000:017}-{prompt}"))

    def _journal_names(self) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.folder / "prompts") if name[:17].isdigit())
        except FileNotFoundError:
            return []


class Journal:
    """One prompt's records, as lines of JSON."""

    def __init__(self, file: Path) -> None:
        self.file = file
        began, _, self.id = file.name.partition("-")
        self.began = int(began) / 1e6

    def size(self) -> int:
        try:
            return self.file.stat().st_size
        except FileNotFoundError:
            return 0

    def append(self, record: Record, *, durable: bool = False) -> int:
        """Adds a record on a line of its own, also after one that a kill cut short. Returns its size."""
        with open(self.file, "ab", opener=private) as file:
            size = file.write(b"\n" + msgspec.json.encode(record))
            if durable:
                file.flush()
                os.fsync(file)
        return size

    def records(self, offset: int = 0) -> Iterator[Record]:
        with suppress(FileNotFoundError), self.file.open("rb") as file:
            file.seek(offset)
            for line in file:
                with suppress(msgspec.DecodeError):
                    yield _decode_record(line)
