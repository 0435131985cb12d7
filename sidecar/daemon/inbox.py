"""Queues frames for the engine. It is bounded, and takes from each bridge in turn so that none crowds out the rest."""

import asyncio
from collections import deque

from sidecar.logs import Throttle
from sidecar.protocol.frames import WINDOW

PER_BRIDGE = 2 * WINDOW
"""A bridge's frames under way, and a copy of each. Of more than that, the newest are the best."""
MAX_FRAMES = 10_000
MAX_BYTES = 64 << 20
BATCH_FRAMES = 128
BATCH_BYTES = 256 << 10
EXTRA_FRAME_BYTES = 8 << 10
"""While a batch is shorter than this, bridges may add further frames. A backlog goes a frame at a time."""


class Inbox:
    def __init__(self) -> None:
        self._waiting: dict[str, deque[bytes]] = {}
        self._frames = self._bytes = 0
        self._filled = asyncio.Event()
        self._throttle = Throttle()

    def __len__(self) -> int:
        return self._frames

    def put(self, bridge: str, payload: bytes) -> bool:
        """Queues a frame; returns False if the bridge is over its share. A bridge resends a frame that is dropped."""
        within_share = len(self._waiting.get(bridge, ())) < PER_BRIDGE
        if not within_share:
            self._pop(self._waiting[bridge])
            self._throttle.warning("frames_dropped", bridge=bridge, cause=f"{PER_BRIDGE} of its frames are waiting")
        if self._frames >= MAX_FRAMES or self._bytes + len(payload) > MAX_BYTES:
            self._throttle.warning("frames_dropped", bridge=bridge, cause="the inbox is full")
            return within_share
        self._waiting.setdefault(bridge, deque()).append(payload)
        self._frames += 1
        self._bytes += len(payload)
        self._filled.set()
        return within_share

    def discard(self, bridge: str) -> None:
        queue = self._waiting.pop(bridge, None)
        while queue:
            self._pop(queue)

    async def filled(self) -> None:
        await self._filled.wait()

    def take(self) -> list[tuple[str, bytes]]:
        """Removes and returns the next batch, taking a frame from each bridge in turn."""
        batch: list[tuple[str, bytes]] = []
        size = 0
        bridges = len(self._waiting)
        while self._waiting and len(batch) < BATCH_FRAMES:
            if size >= (BATCH_BYTES if len(batch) < bridges else EXTRA_FRAME_BYTES):
                break
            bridge = next(iter(self._waiting))
            queue = self._waiting.pop(bridge)
            batch.append((bridge, self._pop(queue)))
            if queue:
                self._waiting[bridge] = queue
            size += len(batch[-1][1])
        if not self._waiting:
            self._filled.clear()
        return batch

    def _pop(self, queue: deque[bytes]) -> bytes:
        payload = queue.popleft()
        self._frames -= 1
        self._bytes -= len(payload)
        return payload
