"""Sends on what the clients could not deliver: the files in `missed/`, and what did not fit on the disk.

A file is named `ORDER-...-OWNER.json`. The order rises within the folder, whatever the clock does. The owner is whoever
must not be heard again before the file has been: a process or a thread. A client that cannot write a file hands its
content to the gateway, which holds it in memory, and may leave an empty `.lost` file under the same name.
"""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from sidecar.days import steady_ms
from sidecar.logs import log

BATCH_FILES = 64
BATCH_BYTES = 1 << 20
MAX_HELD = 20_000
MAX_HELD_BYTES = 32 << 20
WHOLE, LOST = ".json", ".lost"


class Missed:
    def __init__(
        self, folder: Path, take: Callable[[str, bytes | None], Awaitable[None]], drained: Callable[[], Awaitable[None]]
    ) -> None:
        """`take` gets each name with its content, or None if that is lost. `drained` waits for the daemon."""
        self._folder, self._take, self._drained = folder, take, drained
        self._held: dict[str, bytes] = {}
        self._held_bytes = 0
        self._taken: dict[str, None] = {}
        """Names that were sent on, although a file may lie there: it could not be deleted, or its content was held."""
        self._unsent: dict[str, set[str]] = {}
        """By owner, the names of the latest listing that have not been sent since."""
        self._listings = 0
        self._waiting: Counter[str] = Counter()
        self._task: asyncio.Task[None] | None = None
        self._progress = asyncio.Event()
        self._stale = False
        """The folder is to be listed again, since somebody has begun to wait."""

    def hold(self, name: str, content: bytes) -> bool:
        """Keeps content in the place of a file, and of what it held under that name. False if there is no room."""
        total = self._held_bytes + len(content) - len(self._held.get(name, b""))
        if total > MAX_HELD_BYTES or len(self._held) >= MAX_HELD:
            return False
        self._held[name], self._held_bytes = content, total
        self._taken.pop(name, None)
        return True

    def is_empty(self) -> bool:
        return not self._list()

    def has_any_of(self, owner: str) -> bool:
        return bool(self._list().get(owner))

    async def send_all(self) -> None:
        if task := self._start():
            await asyncio.wait([task])

    async def send_for(self, owner: str, until: int) -> bool:
        """Returns whether all that an owner has left is sent by that time.

        Everyone's is waited for at first, so that the caps know of it. After half of the time the owner's own goes
        first, and is enough: no session is left unguarded by the backlog of another.
        """
        listings = self._listings
        if not (task := self._start()):
            return True
        await asyncio.wait([task], timeout=max(0, until - steady_ms()) / 2000)
        if self._task and self._listings == listings:  # one listing serves all who came before it
            self._list()
        self._waiting[owner] += 1
        self._stale |= bool(self._unsent.get(owner))
        try:
            while self._task and self._unsent.get(owner):
                if (left_ms := until - steady_ms()) <= 0:
                    return False
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._progress.wait(), left_ms / 1000)
            return True
        finally:
            self._waiting -= Counter([owner])

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    def _start(self) -> asyncio.Task[None] | None:
        if not self._task and self._list():
            self._task = asyncio.create_task(self._send())
        return self._task

    def _list(self) -> dict[str, set[str]]:
        names = set(self._held)
        with suppress(OSError):
            files = os.listdir(self._folder)  # noqa: PTH208
            names.update(file.rpartition(".")[0] for file in files if file.endswith((WHOLE, LOST)))
        self._unsent, self._listings = defaultdict(set), self._listings + 1
        for name in names - self._taken.keys():
            self._unsent[_owner_of(name)].add(name)
        return self._unsent

    def _due(self) -> list[str]:
        """Returns the names to send, the first last.

        A listing may miss a file that is added meanwhile, and yet hold its owner's next one. A second fills such holes.
        """
        last = {owner: max(map(_order_of, names)) for owner, names in self._list().items()}
        due = [
            (owner not in self._waiting, order, name)
            for owner, names in self._list().items()
            for name in names
            if owner in last and (order := _order_of(name)) <= last[owner]
        ]
        return [name for *_, name in sorted(due, reverse=True)]

    async def _send(self) -> None:
        try:
            while (names := self._due()) or self._unsent:
                self._stale = False
                while names and not self._stale:
                    await self._send_batch(names)
                    self._note_progress()
        finally:
            self._task = None
            self._note_progress()

    async def _send_batch(self, names: list[str]) -> None:
        """Sends the last few of the names, and takes them off the list."""
        batch: dict[str, bytes | None] = {}
        size = 0
        while names and len(batch) < BATCH_FILES and size < BATCH_BYTES:
            name = names.pop()
            content = batch[name] = self._held.get(name) or self._read(name)
            size += len(content or b"")
            try:
                await self._take(name, content)
            except Exception as error:  # one bad file must not hold up the rest for ever
                log.warning("gateway_events_lost", cause=f"{name}{WHOLE} is damaged", error=type(error).__name__)
                with suppress(Exception):
                    await self._take(name, None)
        await self._drained()
        for name, content in batch.items():
            self._forget(name, content)

    def _read(self, name: str) -> bytes | None:
        try:
            return (self._folder / f"{name}{WHOLE}").read_bytes()
        except OSError:
            return None

    def _forget(self, name: str, content: bytes | None) -> None:
        if (held := self._held.get(name)) is not None and held is not content:
            return  # its client has added to it meanwhile
        self._held_bytes -= len(self._held.pop(name, b""))
        self._unsent.get(_owner_of(name), set()).discard(name)
        may_stay = held is not None
        for ending in (WHOLE, LOST):
            try:
                (self._folder / f"{name}{ending}").unlink(missing_ok=True)
            except OSError:
                may_stay = True
        if may_stay:
            self._taken[name] = None
            if len(self._taken) > MAX_HELD:
                del self._taken[next(iter(self._taken))]

    def _note_progress(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()


def _order_of(name: str) -> tuple[int, str]:
    return len(name.partition("-")[0]), name


def _owner_of(name: str) -> str:
    return name.rpartition("-")[2]
