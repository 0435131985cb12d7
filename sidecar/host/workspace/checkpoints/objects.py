"""Keeps file content by its hash, in git's object format.

`objects` holds what we wrote. `linked` holds hard links to the project's own objects, which makes the first checkpoint
cheap, and which outlive `git gc` and `rm -rf .git`. A linked file is the project's too, so it is never changed.
"""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from sidecar.host.workspace.checkpoints.git import Git
from sidecar.host.workspace.checkpoints.records import MB, TooBigError, UnprotectedError

BLOCK = 4096
KEEP_FREE = 64 * MB


def blob_id(content: bytes) -> bytes:
    hashed = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    hashed.update(content)
    return hashed.digest()


def private(name: str, flags: int) -> int:
    """Opens a file for `open`, so that only its owner can read it."""
    return os.open(name, flags, 0o600)


class Objects:
    def __init__(self, store: Path, deadline: float, room: float = float("inf")) -> None:
        self.git = Git(store, deadline)
        self.own, self.linked = store / "objects", store / "linked"
        self.room = room
        self.written = 0
        """The bytes of disk that this instance has used."""

    def put(self, content: bytes, *, durable: bool = False) -> bytes:
        """Saves content and returns its id. A durable one is written afresh, and outlives a loss of power."""
        oid = blob_id(content)
        name = oid.hex()
        folder = f"{self.own}/{name[:2]}"
        with suppress(FileNotFoundError):
            if not durable and os.lstat(f"{folder}/{name[2:]}").st_size:
                return oid
        packed = zlib.compress(b"blob %d\0" % len(content) + content, 1)
        if self.written + len(packed) > self.room:
            raise TooBigError("its files need more room than checkpoints.max_disk_mb")
        if shutil.disk_usage(self.own).free < KEEP_FREE + len(packed):
            raise UnprotectedError("the disk is full")
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        with open(f"{self.own}/incoming", "wb", opener=private) as file:
            file.write(packed)
            if durable:
                file.flush()
                os.fsync(file)
        os.replace(file.name, f"{folder}/{name[2:]}")
        self.written += -(-len(packed) // BLOCK) * BLOCK
        return oid

    @contextmanager
    def reader(self) -> Iterator[Callable[[bytes], bytes]]:
        """Yields a function that returns an id's content. It raises OSError for content that is lost or damaged."""
        process = None

        def read(oid: bytes) -> bytes:
            nonlocal process
            if not process:
                process = stack.enter_context(self.git.start("cat-file", "--batch"))
            asks, answers = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
            os.write(asks.fileno(), oid.hex().encode() + b"\n")
            header = answers.readline().split()
            content = answers.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None
            if content is None or blob_id(content) != oid:
                process = None  # git may have died of it
                stack.close()
                raise OSError(0, "its saved copy is damaged")
            return content

        with ExitStack() as stack:
            yield read

    def link(self, source: Path) -> None:
        """Links a repository's objects. Where that fails, as across file systems, files are copied when scanned."""
        with suppress(OSError):
            for folder in os.listdir(source):
                if folder != "pack" and len(folder) != 2:
                    continue
                (self.linked / folder).mkdir(0o700, exist_ok=True)
                here, there = f"{source}/{folder}/", f"{self.linked}/{folder}/"
                for name in sorted(os.listdir(here), reverse=True):  # a pack comes before its index
                    if len(name) == 38 or (len(name) in (49, 50) and name.endswith((".idx", ".pack"))):
                        with suppress(FileExistsError, FileNotFoundError):
                            os.link(here + name, there + name)

    def sizes(self, ids: list[bytes]) -> list[bytes]:
        """Returns the size of each hex id's content, in digits, or other text where the store lacks it."""
        asked = b"\n".join([*ids, b""])
        return self.git.run("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=asked).split(b"\n")[:-1]

    def keep_only(self, needed: set[bytes]) -> None:
        """Packs the needed content and deletes the rest. Links that the project still shares cost nothing, and stay."""
        (self.own / "pack").mkdir(0o700, exist_ok=True)
        orphans = [file for file in self.linked.glob("*/*") if file.suffix != ".idx" and file.stat().st_nlink == 1]
        orphans += [file.with_suffix(".idx") for file in orphans if file.suffix and file.with_suffix(".idx").exists()]
        for file in orphans:  # all are linked before any is removed, so that a kill parts no pack from its index
            (self.own / file.parent.name).mkdir(0o700, exist_ok=True)
            with suppress(FileExistsError):
                os.link(file, self.own / file.parent.name / file.name)
        for file in reversed(orphans):
            file.unlink()
        ids = [oid.hex().encode() for oid in needed]
        present = b"".join(oid + b"\n" for oid, size in zip(ids, self.sizes(ids), strict=True) if size.isdigit())
        packing = ("pack-objects", "-q", "--local", "--non-empty", "--delta-base-offset", "--threads=1")
        kept = f"pack-{self.git.run(*packing, str(self.own / 'pack/pack'), stdin=present).decode().strip()}"
        for file in list(self.own.glob("*/*")):
            if file.parent.name != "info" and file.stem != kept:
                file.unlink()
        for folder in [*self.own.glob("??"), *self.linked.glob("??")]:
            with suppress(OSError):
                folder.rmdir()
