"""All sessions' events in the order of their time, as one daemon would have heard them.

Trees, projects and spend caps tie sessions together, so logs cannot be replayed one by one.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from policies.traits import Traits
from sidecar.harnesses.log_lines import LogError
from sidecar.harnesses.log_reader import Complain, Item, LogReader, Reply, Rewind, SessionLog
from sidecar.protocol import wire
from sidecar.store.scratch import EventSorter

HELD_EVENTS = 256

_encode = msgspec.msgpack.Encoder().encode
_decode: Callable[[bytes], wire.Event] = msgspec.msgpack.Decoder(wire.AnyEvent).decode


class Source(NamedTuple):
    """One harness, as far as its logs need it."""

    reader: LogReader
    traits: Traits
    tools: Mapping[str, wire.ToolFields]


class Timeline:
    """Takes in logs of any harness, and gives out their events sorted by time, in bounded memory."""

    def __init__(self, complain: Complain) -> None:
        self.sessions = self.length = 0
        self._complain = complain
        self._sorter = EventSorter()

    def add_all(self, source: Source, path: Path, progress: Callable[[str, int, int], None]) -> None:
        """Adds every log at `path`. `progress` is told what is being done, and how many of how many logs are read."""
        logs = list(source.reader.find(path, self._complain))
        if path.is_dir():
            logs = source.reader.in_order(logs, self._complain)
        for done, log in enumerate(logs, 1):
            self.add(source, log)
            progress(f"Reading {source.reader.title}'s logs", done, len(logs))

    def add(self, source: Source, path: Path) -> None:
        """Takes what can be read of a log, and complains of the rest."""
        try:
            with source.reader.open(path) as log:
                if not self._sorter.claim(log.session):
                    raise LogError("another log holds the same session")
                self._take_events(source, log)
                self.sessions += 1
        except LogError as error:
            self._complain(path, f"{error}. It was skipped.")

    def __iter__(self) -> Iterator[wire.Event]:
        return map(_decode, self._sorter)

    def close(self) -> None:
        self._sorter.close()

    def _take_events(self, source: Source, log: SessionLog) -> None:
        start, latest = self.length, 0
        rows: list[tuple[int, int, bytes]] = []
        items = log.events(source.tools, self._complain)
        for event in self._own(items) if source.reader.copies_replies else items:
            if not isinstance(event, wire.Event):
                if type(event) is Rewind:
                    rows.clear()
                    self._sorter.drop_after(start)
                    self.length, latest = start, 0
                continue
            if type(event) is wire.Session:
                event.harness = source.traits.name
                # No log tells what git would have said of a path.
                event.abilities = sorted(source.traits.abilities - {"inspect"} | {"task", "hold"})
                self.sessions += event.session != log.session
            # One session's order stands, even where its clock was set back.
            latest = max(latest, event.at)
            self.length += 1
            rows.append((self.length, latest, _encode(event)))
            if len(rows) >= HELD_EVENTS:
                self._sorter.add(rows)
                rows.clear()
        self._sorter.add(rows)

    def _own(self, items: Iterator[Item]) -> Iterator[wire.Event | Rewind]:
        """Leaves out the replies that an earlier log had, with their calls, and the turns that have no others."""
        openings: dict[str, list[wire.Event]] = {}
        copying: set[str] = set()
        for item in items:
            if isinstance(item, Reply):
                session = item.done.session
                if not self._sorter.claim(f"reply/{item.id}"):
                    copying.add(session)
                    continue
                copying.discard(session)
                yield from openings.pop(session, ())
                yield from (item.step, item.done) if item.step else (item.done,)
            elif isinstance(item, Rewind | wire.Session):
                yield item
            elif isinstance(item, wire.TurnStart):
                openings[item.session] = [item]
            elif isinstance(item, wire.Message) and item.session in openings:
                openings[item.session].append(item)
            elif isinstance(item, wire.Event) and item.session not in openings:
                own = item.session not in copying or isinstance(item, wire.TurnEnd)
                yield from (item,) if own else ()
