"""State by key, cached in memory. A row holds one value for each owner: a policy, or the engine."""

from collections import OrderedDict
from typing import Any, TypeVar

import msgspec
import structlog

from policies.policy import Scope
from sidecar.days import now_ms
from sidecar.store.database import DamageError, Db

S = TypeVar("S", bound=msgspec.Struct)

CACHED_ROWS = 32_768
GLOBAL = "global"
ENGINE = ""
"""The owner of the engine's own records. No policy can have this name."""

_ROW = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])
_encode = msgspec.msgpack.Encoder().encode
log = structlog.get_logger()


def state_key(scope: Scope, host: str, name: str) -> str:
    """A host is a broker login. It holds no `/`, so one host cannot name another's state."""
    return GLOBAL if scope == "global" else f"{scope}/{host}/{name}"


class Row:
    __slots__ = ("key", "values")

    def __init__(self, key: str, values: dict[str, Any]) -> None:
        self.key = key
        self.values = values
        """Still encoded until their owner asks, so that a policy that is not loaded keeps its state."""

    def get(self, owner: str, kind: type[S]) -> S:
        value = self.values.get(owner)
        if type(value) is kind:
            return value
        try:
            decoded = kind() if value is None else msgspec.msgpack.decode(_encode(value), type=kind)
        except msgspec.DecodeError as error:
            log.error("state_unreadable", policy=owner, key=self.key, cause=str(error))
            decoded = kind()
        self.values[owner] = decoded
        return decoded


def read_row(db: Db, key: str) -> Row:
    stored = db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
    try:
        return Row(key, _ROW.decode(stored[0]) if stored else {})
    except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
        raise DamageError("a row of state is malformed") from None


class States:
    def __init__(self, db: Db, capacity: int = CACHED_ROWS) -> None:
        self._db = db
        self._capacity = capacity
        self._rows: OrderedDict[str, Row] = OrderedDict()
        self.changed: set[Row] = set()
        """Whoever changes a row adds it here."""
        self.resting: set[str] = set()
        """The keys of rows that will not be needed soon. They leave the cache at the next `write`."""

    def row(self, key: str) -> Row:
        row = self._rows.get(key)
        if row is None:
            row = self._rows[key] = read_row(self._db, key)
        else:
            self._rows.move_to_end(key)
        return row

    def put(self, key: str, owner: str, value: msgspec.Struct) -> None:
        row = self.row(key)
        row.values[owner] = value
        self.changed.add(row)

    def write(self) -> None:
        """Call inside a transaction, and call `discard` if that fails."""
        now = now_ms()
        self._db.executemany(
            "INSERT INTO state VALUES (?, ?, ?)"
            " ON CONFLICT (key) DO UPDATE SET value = excluded.value, touched = excluded.touched",
            [(row.key, _encode(row.values), now) for row in self.changed],
        )
        self.changed.clear()
        while self.resting:
            self._rows.pop(self.resting.pop(), None)
        while len(self._rows) > self._capacity:
            self._rows.popitem(last=False)

    def discard(self) -> None:
        """Forgets all that is in memory, so that what was not committed never happened."""
        self.changed.clear()
        self._rows.clear()
