"""Names spool files, and decides which process owns each. The same rules are in bridge/src/bus/spool_folder.js.

A file is named `STARTED.INSTANCE.OWNER.jsonl`, and changes hands by a rename, which only one process can win.
"""

import hashlib
import os
import re
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

FREE = "free"
MAX_BYTES = 64 << 20
"""Past this a new spool holds only an outline of its turns, and past a quarter more there is none."""
FILE_BYTES = 16 << 10
"""What a file counts for at least, which bounds their number."""
STALE_S = 600
"""A file untouched for this long is abandoned, if its owner's pid cannot be checked, as in another container."""

_NAME = re.compile(r"\d{1,16}\.(?P<instance>[\w-]{1,64})\.(?P<owner>free|(?P<pid>\d{1,9})-(?P<place>\w+))\.jsonl")


def new_file(folder: Path, instance: str) -> Path:
    return folder / f"{time.time_ns() // 10**6}.{instance}.{_own_name()}.jsonl"


def instance_of(file: Path) -> str:
    return file.name.split(".")[1]


def next_abandoned(folder: Path) -> Path | None:
    """The oldest file that no live process owns. None while another is being drained, to keep turns in order."""
    abandoned = []
    with suppress(OSError):
        for file in sorted(folder.iterdir()):
            if not (name := _NAME.fullmatch(file.name.removesuffix(".new").removesuffix(".draining"))):
                continue
            if _is_owned(file, name):
                if file.suffix == ".draining":
                    return None
            elif file.suffix == ".new":
                file.unlink()
            else:
                abandoned.append(file)
        return abandoned[0] if abandoned else None
    return None


def claim(file: Path) -> Path:
    """Takes a file over for draining. Raises OSError if another process was first."""
    os.utime(file)
    return file.rename(_renamed(file, f"{_own_name()}.jsonl.draining"))


def release(file: Path) -> None:
    file.rename(_renamed(file, f"{FREE}.jsonl"))


def waiting(folder: Path) -> tuple[int, int]:
    """How many spools hold events, and their bytes."""
    sizes = list(filter(None, _sizes(folder)))
    return len(sizes), sum(sizes)


def fullness(folder: Path) -> float:
    """The share of the folder's limit that is used: 1 when it is full."""
    sizes = _sizes(folder)
    return max(sum(sizes), len(sizes) * FILE_BYTES) / MAX_BYTES


def _sizes(folder: Path) -> list[int]:
    sizes = []
    for file in folder.glob("*.jsonl*"):
        with suppress(OSError):
            sizes.append(file.stat().st_size)
    return sizes


def _renamed(file: Path, ending: str) -> Path:
    return file.with_name(".".join([*file.name.split(".")[:2], ending]))


def _is_owned(file: Path, name: re.Match[str]) -> bool:
    if name["owner"] == FREE:
        return False
    if name["place"] != _pid_namespace():
        return time.time() - file.stat().st_mtime < STALE_S
    try:
        os.kill(int(name["pid"]), 0)
    except OSError:  # a process of another user has the pid by now, or none has
        return False
    return True


def _own_name() -> str:
    return f"{os.getpid()}-{_pid_namespace()}"


@cache
def _pid_namespace() -> str:
    """Names the set of processes among which a pid means the same."""
    try:
        place = Path("/proc/sys/kernel/random/boot_id").read_text().strip() + str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        place = socket.gethostname()
    return hashlib.sha256(place.encode()).hexdigest()[:8]
