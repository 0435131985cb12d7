"""All sessions' events in the order of their time, as one daemon would have heard them.

Trees, projects and spend caps tie sessions together, so logs cannot be replayed one by one.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec

from sidecar.harnesses.harness import Harness
from sidecar.harnesses.log_reader import Complain, LogError, Rewind, SessionLog
from sidecar.protocol import wire
from sidecar.store.scratch import EventSorter

HELD_EVENTS = 256

_encode = msgspec.msgpack.Encoder().encode
_decode: Callable[[bytes], wire.Event] = msgspec.msgpack.Decoder(wire.AnyEvent).decode


class Timeline:
    """Takes in one harness's logs, and gives out their events sorted by time, in bounded memory."""

    def __init__(self, harness: Harness, tools: Mapping[str, wire.ToolFields], complain: Complain) -> None:
        self.sessions = self.lines = self.length = 0
        self._reader, self._tools, self._complain = harness.log_reader(), tools, complain
        self._sorter = EventSorter()

    def add(self, path: Path) -> None:
        """Takes what can be read of a log, and complains of the rest."""
        try:
            with self._reader.open(path) as log:
                if not self._sorter.claim(log.session):
                    raise LogError("another log holds the same session")
                self._take_events(log)
                self.sessions += 1
                self.lines += log.lines
        except LogError as error:
            self._complain(path, f"{error}. It was skipped.")

    def __iter__(self) -> Iterator[wire.Event]:
        return map(_decode, self._sorter)

    def close(self) -> None:
        self._sorter.close()

    def _take_events(self, log: SessionLog) -> None:
        start, latest = self.length, 0
        rows: list[tuple[int, int, bytes]] = []
        for event in log.events(self._tools, self._complain):
            if isinstance(event, Rewind):
                rows.clear()
                self._sorter.drop_after(start)
                self.length, latest = start, 0
                continue
            # One session's order stands, even where its clock was set back.
            latest = max(latest, event.at)
            self.length += 1
            rows.append((self.length, latest, _encode(event)))
            if len(rows) >= HELD_EVENTS:
                self._sorter.add(rows)
                rows.clear()
        self._sorter.add(rows)
