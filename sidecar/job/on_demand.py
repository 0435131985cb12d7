"""Starts a daemon for jobs on a machine that runs none. Jobs share it and the usual store. It ends with the last one.

Each job holds a shared lock on one file. The daemon waits for an exclusive one, and keeps that until it has exited.
"""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from sidecar.bus.client import BusError, LoginError
from sidecar.bus.login import Login
from sidecar.client import ask
from sidecar.errors import SidecarError
from sidecar.paths import Paths

SERVE_FLAG = "--serve-jobs"
START_S = 60
ASK_S = 2.0
POLL_S = 0.02
AGAIN_S = 2.0
TRIES = 3


def _open_lock(paths: Paths) -> int:
    paths.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(paths.data / "jobs.lock", os.O_RDWR | os.O_CREAT, 0o600)


@contextmanager
def keeping_daemon(paths: Paths) -> Iterator[None]:
    """Keeps a daemon that was started for jobs from ending during this block."""
    with os.fdopen(_open_lock(paths)) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def end_with_last_job(paths: Paths) -> None:
    """Starts a thread that sends SIGTERM to this process, the daemon, once no job is left."""

    def wait() -> None:
        fcntl.flock(_open_lock(paths), fcntl.LOCK_EX)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


async def ensure_daemon(paths: Paths, login: Login) -> None:
    """Returns once a daemon answers. Of several that are started at once, all but one give way and exit."""
    started: subprocess.Popen[bytes] | None = None
    began = started_at = monotonic()
    tries = 0
    while not await _answers(login):
        if started is None or (started.poll() is not None and monotonic() - started_at > AGAIN_S):
            if started and not _store_in_use(paths) and (tries := tries + 1) >= TRIES:
                raise SidecarError(f"no daemon runs, and none could be started: {_last_log_line(paths)}")
            started, started_at = _start(paths), monotonic()
        if monotonic() - began > START_S:
            raise SidecarError(f"no daemon answers at {login.url}; `sidecar doctor` says what to do")
        await asyncio.sleep(POLL_S)


async def _answers(login: Login) -> bool:
    try:
        await ask(login, "ping", wait_s=ASK_S)
    except LoginError:
        raise
    except BusError:
        return False
    return True


def _start(paths: Paths) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", "sidecar", "exec", *(["--config", str(paths.settings)] * paths.named)]
    with os.fdopen(os.open(paths.data / "jobs-daemon.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)) as log:
        if not _store_in_use(paths):
            os.truncate(log.fileno(), 0)
        # In a session of its own, so that Ctrl-C ends the job and leaves the daemon to hear of that.
        return subprocess.Popen(
            [*command, SERVE_FLAG], stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", start_new_session=True
        )


def _store_in_use(paths: Paths) -> bool:
    """Tells whether the process that last took the store's lock still runs. Trying the lock could block a daemon."""
    with suppress(OSError, ValueError):
        os.kill(int((paths.data / "daemon.lock").read_text()), 0)
        return True
    return False


def _last_log_line(paths: Paths) -> str:
    lines = (paths.data / "jobs-daemon.log").read_text(errors="replace").splitlines()
    return lines[-1].removeprefix("sidecar: ") if lines else "it said nothing"
