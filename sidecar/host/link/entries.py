"""An event on its way from a bridge to the daemon, and the numbered frame that carries it."""

import json
from dataclasses import dataclass, field
from typing import Any

STAMP = ("session", "turn", "at", "mono")


@dataclass(slots=True, eq=False)
class Entry:
    event: dict[str, Any]
    size: int = 0
    lane: str = ""
    """The root of its session's tree. Events keep their order within a lane."""
    awaited: bool = False
    """It is a question, and the harness is waiting for the answer."""
    cancelled: bool = False
    withdrawn: bool = False
    number: int = 0
    """Its number in the spool."""

    def __post_init__(self) -> None:
        self.size = len(dumps(self.event))

    @property
    def question(self) -> int | None:
        return self.event.get("id")

    def to_send(self) -> dict[str, Any]:
        return self.event if self.question is None else self.event | {"expired": not self.awaited}

    def without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.event.items() if name not in names}

    def related(self, kind: str, **fields: Any) -> "Entry":
        """Makes another event with the same session, turn and times."""
        return Entry({"type": kind, **{name: self.event.get(name) for name in STAMP}, **fields}, lane=self.lane)


@dataclass(slots=True, eq=False)
class Frame:
    seq: int
    entries: list[Entry] = field(default_factory=list)
    gone: bool = False
    tries: int = 0
    due: bool = True
    """It has to be sent, or sent again."""
    settled: bool = False
    withdrawn: bool = False

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


def gaps_for(lost: list[Entry]) -> list[Entry]:
    """A gap for each turn that these events belong to."""
    turns: dict[tuple[str, int], list[Entry]] = {}
    for entry in lost:
        if entry.event["type"] != "gap":
            turns.setdefault((entry.event["session"], entry.event["turn"]), []).append(entry)
    return [entries[0].related("gap", lost=len(entries)) for entries in turns.values()]


def outline(entries: list[Entry]) -> list[Entry]:
    """Keeps only the starts and ends of turns, and puts gaps in the place of the other events."""
    kept: list[Entry] = []
    lost: list[Entry] = []
    for entry in entries:
        event = entry.event
        if event["type"] == "turn_end":
            kept += gaps_for([other for other in lost if other.event["session"] == event["session"]])
            lost = [other for other in lost if other.event["session"] != event["session"]]
        (kept if event["type"] in ("session", "turn_start", "turn_end", "gap") else lost).append(entry)
    return kept + gaps_for(lost)


def dumps(value: object) -> str:
    """Encodes compact JSON. Not with msgspec, which refuses the half of a surrogate pair that a log may hold."""
    return json.dumps(value, separators=(",", ":"))
