"""Queues incoming queries and publishes their answers. The queue is bounded in all, and for each bridge."""

import asyncio
from collections import Counter

from sidecar.bus.client import Connection
from sidecar.daemon import queries
from sidecar.daemon.runtime import Runtime
from sidecar.encoding import encode_json
from sidecar.logs import Throttle
from sidecar.protocol import frames, wire

WAITING = 1024
PER_BRIDGE = 64


class QueryQueue:
    def __init__(self, runtime: Runtime, topics: wire.Topics) -> None:
        self._runtime, self._topics = runtime, topics
        self._waiting: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue(WAITING)
        self._asking: Counter[str] = Counter()
        self._throttle = Throttle()

    def put(self, bridge: str, payload: bytes) -> bool:
        """Queues a query. Returns False if it is refused."""
        if self._waiting.full() or self._asking[bridge] >= PER_BRIDGE or len(payload) > frames.MAX_QUERY_BYTES:
            self._throttle.warning("query_refused", bridge=bridge, cause="too many at once, or too long")
            return False
        self._asking[bridge] += 1
        self._waiting.put_nowait((bridge, payload))
        return True

    async def keep_answering(self, bus: Connection) -> None:
        while True:
            bridge, payload = await self._waiting.get()
            self._asking -= Counter([bridge])
            try:
                query = frames.decode_query(payload)
            except frames.RefusedError as cause:
                self._throttle.warning("query_refused", bridge=bridge, cause=str(cause))
                continue
            answer = await queries.answer(self._runtime, bridge.partition("/")[0], query)
            await bus.publish(self._topics.reply + bridge, encode_json(answer))
