"""Opens the gateway's Unix socket, and opens it again if it is deleted, as by a cleaner of temporary files."""

import asyncio
import fcntl
import os
import socket
from contextlib import suppress
from io import BufferedWriter
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.host.gateway.hook_folder import socket_in
from sidecar.logs import log

BACKLOG = 1024
LOOK_S = 1.0


class Listener:
    """A socket that only its user can reach. Hooks that connect wait in its queue until a server takes them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, socket_in(folder)
        self._lock: BufferedWriter | None = None
        self._open()

    async def deleted(self) -> None:
        """Returns once the socket's file is gone."""
        await asyncio.sleep(LOOK_S)
        while self._is_in_place():  # noqa: ASYNC110
            await asyncio.sleep(LOOK_S)

    def renew(self) -> bool:
        """Puts a new socket in the place of a deleted one, which the caller closes. False if that fails for now."""
        try:
            self._open()
        except (OSError, SidecarError):
            return False
        log.warning("gateway_socket_restored", path=str(self._path))
        return True

    async def called(self) -> None:
        """Returns once somebody has connected."""
        loop, called = asyncio.get_running_loop(), asyncio.Event()
        while not called.is_set():
            watched = self.socket
            loop.add_reader(watched.fileno(), called.set)
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(called.wait(), LOOK_S)
            finally:
                loop.remove_reader(watched.fileno())
            if not (called.is_set() or self._is_in_place()) and self.renew():
                watched.close()

    def close(self) -> None:
        if self._lock and self._is_in_place():
            self._path.unlink(missing_ok=True)
        self.socket.close()
        self._unlock()

    def _open(self) -> None:
        for each in (self._folder.parent, self._folder):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.chmod(0o700)
        self._unlock()  # the lock's file may have been deleted too
        channel = socket.socket(socket.AF_UNIX)
        try:
            self._take_lock()
            self._path.unlink(missing_ok=True)
            channel.bind(os.fspath(self._path))
            self._path.chmod(0o600)
            channel.listen(BACKLOG)
            self.socket, self._file = channel, self._path.stat()
        except BaseException:
            channel.close()
            self._unlock()
            raise

    def _take_lock(self) -> None:
        (self._folder / "lock").touch(0o600)
        self._lock = (self._folder / "lock").open("ab")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(f"another `sidecar run` already serves {self._path}; stop it first") from None

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(self._path.stat(), self._file)
        except OSError:
            return False
