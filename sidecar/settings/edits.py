"""Keeps track of the edits of the settings file that loosen a guard, so that an agent's wait for a person.

A record in the data folder holds the file's values as they were last seen. For each key that was loosened, it holds
the value before and the time of the edit. If an agent's tool call turns out to have been running at that time, the
edit is held: the value before stays in force until a person accepts the new one. That may come out only later, when
the calls from an outage are delivered.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sidecar.days import now_ms
from sidecar.paths import Paths, write_atomically
from sidecar.settings.checks import show
from sidecar.settings.keys import flatten
from sidecar.settings.loosening import loosens

DELETED_WITHIN_MS = 3000
"""A missing file has no time of its own. A running daemon notices a deletion within this long."""


class AgentCall(NamedTuple):
    """The time in which one of a session's tool calls may have written to files."""

    session: str
    start: int
    end: float


class Loosening(msgspec.Struct):
    before: Any
    """None if the key was not set."""
    start: int
    end: int
    """The edit was made between these two times."""
    held_for: str = ""
    """The session of the agent that may have made it. Empty while it counts as the person's."""

    def made_in(self, calls: Iterable[AgentCall]) -> str:
        """Returns the session of a call that was running at the time, if there is one."""
        return next((call.session for call in calls if call.start <= self.end and self.start <= call.end), "")


class Edits(msgspec.Struct):
    """The record of one settings file. Its keys are dotted, as `budget.max_files`."""

    seen: dict[str, Any] = {}
    loosened: dict[str, Loosening] = {}
    earlier: dict[str, Any] = {}
    """The values before the latest edit that found nothing held, for when the held keys cannot be taken back alone."""

    def held(self, values: Mapping[str, Any]) -> dict[str, Loosening]:
        """Returns the held edits that the file, whose values these are, still has."""
        held = {key: edit for key, edit in self.loosened.items() if edit.held_for}
        return {key: edit for key, edit in held.items() if values.get(key) == self.seen.get(key)}

    def in_force(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the file's values, with each held one put back."""
        merged = {**values} | {key: edit.before for key, edit in self.held(values).items()}
        return {key: value for key, value in merged.items() if value is not None}

    def note(self, values: dict[str, Any], start: int, end: int) -> None:
        """Takes in the values of a file that was edited between two times."""
        in_force, held = self.in_force(self.seen), self.held(self.seen)
        if values != self.seen and not held:
            self.earlier = self.seen
        for key in [key for key in values.keys() | self.seen.keys() if values.get(key) != self.seen.get(key)]:
            self.loosened.pop(key, None)
            if loosens(key, in_force.get(key), values.get(key)):
                self.loosened[key] = Loosening(in_force.get(key), start, end)
                if key in held and isinstance(values.get(key), dict | list):  # it may still have the agent's part
                    self.loosened[key].held_for = held[key].held_for
        self.seen = values

    def allow(self, key: str, value: Any) -> None:
        """Takes a key's next value for a person's, whatever is running."""
        if not (key in self.held(self.seen) and isinstance(value, dict | list)):
            self.seen = {name: each for name, each in (self.seen | {key: value}).items() if each is not None}
            self.loosened.pop(key, None)


def values_of(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a file's values by dotted key, as the record stores them: a date becomes text."""
    values: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(flatten(tables)))
    return values


def read(paths: Paths) -> Edits | None:
    """Returns the record, or None if no daemon has read this settings file yet."""
    try:
        return msgspec.json.decode(_file(paths).read_bytes(), type=Edits)
    except (OSError, msgspec.DecodeError):
        return None


@contextmanager
def changing(paths: Paths, first: Edits | None = None) -> Iterator[Edits]:
    """Yields the record under a lock, and saves it if it has changed. Only with `first` is a missing one created."""
    folder = None
    with suppress(OSError):
        folder = os.open(paths.data, os.O_RDONLY)
        fcntl.flock(folder, fcntl.LOCK_EX)
    try:
        stored = read(paths)
        edits, before = stored or first or Edits(), msgspec.json.encode(stored)
        yield edits
        if (stored or first) and (after := msgspec.json.encode(edits)) != before:
            with suppress(OSError):  # on a full disk, the next reading judges the edit again
                write_atomically(_file(paths), after)
    finally:
        if folder is not None:
            os.close(folder)


def review(paths: Paths, values: dict[str, Any], calls: Iterable[AgentCall]) -> Edits:
    """Notes what has changed in the file, and holds each loosening that was made during one of the calls."""
    with changing(paths, Edits(values)) as edits:
        edits.note(values, *edited_between(paths.settings))
        for edit in edits.loosened.values():
            edit.held_for = edit.held_for or edit.made_in(calls)
    return edits


def accept(paths: Paths) -> dict[str, list[str]]:
    """Puts the held edits in force. Returns each key's old and new value, as they may be shown."""
    with changing(paths) as edits:
        held = edits.held(edits.seen)
        edits.loosened = {key: edit for key, edit in edits.loosened.items() if key not in held}
    return {
        key: ["not set" if value is None else show(value, key) for value in (edit.before, edits.seen.get(key))]
        for key, edit in held.items()
    }


def edited_between(file: Path) -> tuple[int, int]:
    """Returns the earliest and the latest time at which the file's last edit can have been made."""
    try:
        changed = max(file.stat().st_ctime_ns, file.lstat().st_ctime_ns) // 1_000_000
    except OSError:
        return now_ms() - DELETED_WITHIN_MS, now_ms()
    # A file's time lags by a tick of the kernel, and some file systems keep whole seconds.
    return changed, changed + (20 if changed % 1000 else 1000)


def _file(paths: Paths) -> Path:
    name = sha256(os.fsencode(os.path.realpath(paths.settings.parent)) + os.fsencode(paths.settings.name))
    return paths.data / f"settings-{name.hexdigest()[:12]}.json"
