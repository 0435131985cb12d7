"""Keeps a small file for each root session, from which the recorder learns its prompt and its open calls."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

MAX_CALLS = 256
DAY_S = 86_400


class RunningCall(Struct, array_like=True):
    session: str
    folder: str
    began: float
    whole: bool
    """It may change any file, and not only those that it names."""
    background: bool
    """Something that it starts runs on after its end."""
    left_behind: bool = False
    """The agent went on without waiting for it."""


class SessionFile(Struct):
    began: float = field(default_factory=time.time)
    prompt: str = ""
    prompt_began: float = field(default_factory=time.time)
    pid: int = 0
    running: set[str] = set()
    """The sessions that work on the prompt. It has ended when none is left."""
    folders: set[str] = set()
    calls: dict[str, RunningCall] = {}


@contextmanager
def session_file(data: Path, root: str) -> Iterator[SessionFile]:
    """Locks and reads a session's file, and writes it back. If it is damaged or the disk is full, it starts empty."""
    file = data / "sessions" / hashlib.sha256(root.encode()).hexdigest()[:32]
    state, opened = SessionFile(), None
    with ExitStack() as stack:
        with suppress(OSError, ValueError):
            for folder in (data, file.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            opened = stack.enter_context(os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0))
            _lock(opened.fileno())
            state = msgspec.json.decode(opened.read().partition(b"\n")[0], type=SessionFile)
        yield state
        state.calls = dict(list(state.calls.items())[-MAX_CALLS:])
        with suppress(OSError):
            if opened:  # only the first line is read, so a kill before the truncation does no harm
                opened.truncate(os.pwrite(opened.fileno(), msgspec.json.encode(state) + b"\n", 0))


def _lock(descriptor: int) -> None:
    """Waits a second at most, since the holder may be frozen. Nobody else holds it for more than a moment."""
    for _ in range(200):
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.005)
    return None


def forget_old_sessions(data: Path, keep_days: int) -> None:
    """Deletes the files of sessions that have been idle for that long. It looks once a day."""
    mark = data / "sessions" / "pruned"
    with suppress(OSError):
        if not mark.exists() or mark.stat().st_mtime < time.time() - DAY_S:
            mark.touch(0o600)
            for file in mark.parent.iterdir():
                if file.stat().st_mtime < time.time() - keep_days * DAY_S:
                    file.unlink()
