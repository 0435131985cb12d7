"""All sessions' events in the order of their time, as one daemon would have heard them.

Trees, projects and spend caps tie sessions together, so logs cannot be replayed one by one. The events are sorted in
SQLite's temporary database, which keeps memory flat, and whose file has no name: no shell command is left on disk.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import msgspec

from sidecar.harnesses.dsh.logs import entries
from sidecar.harnesses.dsh.logs.files import LogError, read_lines
from sidecar.harnesses.dsh.logs.transcript import Transcript
from sidecar.protocol import wire

HELD_EVENTS = 256

_encode = msgspec.msgpack.Encoder().encode
_decode: Callable[[bytes], wire.Event] = msgspec.msgpack.Decoder(wire.AnyEvent).decode


class Timeline:
    def __init__(self, tools: Mapping[str, wire.ToolFields], complain: Callable[[Path, str], None]) -> None:
        self.sessions = self.lines = self.length = 0
        self._tools, self._complain = tools, complain
        self._latest = 0
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE events (number INTEGER PRIMARY KEY, at INTEGER, event BLOB)")
        self._db.execute("CREATE TABLE sessions (id TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, path: Path) -> None:
        """Takes what can be read of a log, and complains of the rest."""
        with closing(read_lines(path)) as lines:
            try:
                header = entries.decode_header(next(lines, b""))
                self._claim(header.id)
            except LogError as error:
                self._complain(path, f"{error}. It was skipped.")
                return
            self._transcribe(path, header, lines)

    def __iter__(self) -> Iterator[wire.Event]:
        return (_decode(event) for (event,) in self._db.execute("SELECT event FROM events ORDER BY at, number"))

    def close(self) -> None:
        self._db.close()

    def _claim(self, session: str) -> None:
        if not self._db.execute("INSERT OR IGNORE INTO sessions VALUES (?)", (session,)).rowcount:
            raise LogError("another log holds the same session")
        self.sessions += 1

    def _transcribe(self, path: Path, header: entries.Header, lines: Iterator[bytes]) -> None:
        transcript, start, seeds = Transcript(header, self._tools), self.length, 0
        number, bad, first_bad = 1, 0, 0
        self._latest = 0
        try:
            for number, line in enumerate(lines, 2):
                try:
                    transcript.read(line)
                except entries.FAULTS:
                    if line.strip():
                        bad, first_bad = bad + 1, first_bad or number
                if transcript.seeds != seeds:
                    seeds = transcript.seeds
                    self._rewind(start)
                if len(transcript.events) >= HELD_EVENTS:
                    self._keep(transcript.events)
        except LogError as error:
            self._complain(path, f"{error}. It was replayed up to line {number}.")
        self.lines += number
        transcript.close()
        self._keep(transcript.events)
        if bad:
            more = f", and {bad - 1:,} more" if bad > 1 else ""
            self._complain(path, f"line {first_bad} is torn or has an unknown shape{more}. The rest was replayed.")
        if header.is_seeded and not seeds:
            self._rewind(start)
            self._complain(path, "it is a fork, and ends before its own events begin. It was skipped.")

    def _keep(self, events: list[wire.Event]) -> None:
        rows = []
        for event in events:
            # One session's order stands, even where its clock was set back.
            self._latest = max(self._latest, event.at)
            self.length += 1
            rows.append((self.length, self._latest, _encode(event)))
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
        events.clear()

    def _rewind(self, length: int) -> None:
        self._db.execute("DELETE FROM events WHERE number > ?", (length,))
        self.length, self._latest = length, 0
