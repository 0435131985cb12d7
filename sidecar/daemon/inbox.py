"""Frames that wait for the engine: bounded, and taken from each bridge in turn so that none can crowd out the rest."""

import asyncio
from collections import deque

from sidecar.logs import Throttle

PER_BRIDGE = 4
"""A bridge has one frame under way. More than that are copies of it, and the newest copy is the best."""
MAX_FRAMES = 10_000
MAX_BYTES = 64 << 20
BATCH_FRAMES = 128
BATCH_BYTES = 256 << 10


class Inbox:
    def __init__(self) -> None:
        self._waiting: dict[str, deque[bytes]] = {}
        self._frames = self._bytes = 0
        self._filled = asyncio.Event()
        self._throttle = Throttle()

    def __len__(self) -> int:
        return self._frames

    def put(self, bridge: str, payload: bytes) -> bool:
        """False if the bridge is over its share. A frame dropped here is not acknowledged, so it comes again."""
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
        """At most one frame from each bridge."""
        batch: list[tuple[str, bytes]] = []
        size = 0
        for _ in range(min(len(self._waiting), BATCH_FRAMES)):
            bridge = next(iter(self._waiting))
            queue = self._waiting.pop(bridge)
            batch.append((bridge, self._pop(queue)))
            if queue:
                self._waiting[bridge] = queue
            size += len(batch[-1][1])
            if size >= BATCH_BYTES:
                break
        if not self._waiting:
            self._filled.clear()
        return batch

    def _pop(self, queue: deque[bytes]) -> bytes:
        payload = queue.popleft()
        self._frames -= 1
        self._bytes -= len(payload)
        return payload
