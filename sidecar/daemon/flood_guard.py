"""Unsubscribes for a while from a bridge that floods the daemon with messages.

All bridges share the daemon's one connection, where a flood would queue ahead of everybody's questions. MQTT cannot
leave one topic out of a wildcard, so for a while the daemon subscribes to the other bridges by name.
"""

import asyncio
from collections import Counter
from time import monotonic

from sidecar.bus.client import Connection
from sidecar.logs import log

EXCESS = 64
"""Messages dropped within a second. A daemon that wakes from a stall finds fewer copies of one frame than this."""
BLOCK_S = 10
KNOWN_BRIDGES = 1024


class FloodGuard:
    """Counts the messages dropped from each bridge, and blocks the topic of one that has too many."""

    def __init__(self, bus: Connection, *channels: str) -> None:
        """Watches `channels`: the starts of topics, which a bridge's name completes."""
        self._bus = bus
        self._channels = channels
        self._known: dict[str, None] = {}
        self._excess: Counter[str] = Counter()
        self._counting_since = 0.0
        self._blocked: dict[str, str] = {}
        """The channel of each topic that is blocked."""
        self._topics = {f"{channel}+/+" for channel in channels}

    def admits(self, topic: str, bridge: str) -> bool:
        """Returns whether the topic is heard. A bridge that is new in a flood is heard once it pings the daemon."""
        if bridge not in self._known:
            self._known[bridge] = None
            if len(self._known) > KNOWN_BRIDGES:
                del self._known[next(iter(self._known))]
            if self._blocked:
                self._resubscribe()
        return topic not in self._blocked

    def dropped(self, topic: str) -> None:
        if monotonic() - self._counting_since > 1:
            self._excess, self._counting_since = Counter(), monotonic()
        self._excess[topic] += 1
        if self._excess[topic] != EXCESS or topic in self._blocked:
            return
        for channel in filter(topic.startswith, self._channels):
            self._blocked[topic] = channel
            log.error("flood", topic=topic[:200], seconds=BLOCK_S)
            self._resubscribe()
            asyncio.get_running_loop().call_later(BLOCK_S, self._unblock, topic)

    def _unblock(self, topic: str) -> None:
        del self._blocked[topic]
        self._resubscribe()

    def _resubscribe(self) -> None:
        topics = {
            channel + bridge
            for channel in self._channels
            for bridge in (self._known if channel in self._blocked.values() else ("+/+",))
            if channel + bridge not in self._blocked
        }
        self._bus.change_subscriptions(topics - self._topics, self._topics - topics)
        self._topics = topics
