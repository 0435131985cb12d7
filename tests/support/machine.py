"""A wall clock that can be set and a disk that can be filled, for a test's own processes alone."""

import ctypes
import os
import struct
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.waiting import program

CLONE_FS, CLONE_NEWNS, RECURSIVELY_PRIVATE = 0x200, 0x20000, 0x44000


class Clock:
    """The processes that have `env` in their environment share this clock, unless they are linked statically."""

    def __init__(self, folder):
        library, self._file = folder / "clock.so", folder / "clock"
        source = Path(__file__).with_name("clock.c")
        subprocess.run([program("cc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        self._file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": str(library), "SHIFTED_CLOCK": str(self._file)}

    def shift(self, seconds):
        """Sets how far it is ahead of the true time."""
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", seconds))


class Disk:
    def __init__(self, folder):
        self._ballast = folder / "ballast"

    def fill(self):
        with suppress(OSError), self._ballast.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))

    def free(self):
        self._ballast.unlink(missing_ok=True)


@contextmanager
def small_disk(folder, mebibytes=32):
    """Mounts a disk in memory on a folder. Only this thread, and all that it starts from now on, can see it."""
    libc, here = ctypes.CDLL(None, use_errno=True), Path.cwd()
    folder.mkdir(parents=True, exist_ok=True)
    with Path("/proc/thread-self/ns/mnt").open("rb") as before:
        if libc.unshare(CLONE_NEWNS):
            pytest.skip("making a mount namespace takes root")
        try:
            assert not libc.mount(None, b"/", None, RECURSIVELY_PRIVATE, None)
            assert not libc.mount(b"none", bytes(folder), b"tmpfs", 0, f"size={mebibytes}m,mode=700".encode())
            yield Disk(folder)
        finally:
            assert not (libc.unshare(CLONE_FS) or libc.setns(before.fileno(), CLONE_NEWNS))
            os.chdir(here)
