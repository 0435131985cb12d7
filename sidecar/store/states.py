"""Stores and caches state by key. A row holds one value for each owner, which is a policy or the engine."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from policies.policy import Scope
from sidecar.days import now_ms
from sidecar.logs import log
from sidecar.store.database import Db, Table, marks
from sidecar.store.errors import MalformedError
from sidecar.store.keys import StateKey, split_key
from sidecar.store.prefixes import Prefixes, key_mark

S = TypeVar("S", bound=msgspec.Struct)

CACHED_ROWS = 32_768
KEYS_IN_A_READ = 500
VERSIONS = "#versions"
"""In a row: the version of each owner's value, where that is above 1."""
UNFIT = "#unfit/"
"""In a row, before an owner's name: its value as it was stored, when that last failed to fit its type."""

_ROW = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.decode


class Row:
    """The values stored under one key, by owner."""

    __slots__ = ("key", "values")

    values: dict[str, Any]
    """Unset until the row is loaded. A value stays encoded until its owner asks, so an absent policy keeps its own."""

    def __init__(self, key: str) -> None:
        self.key = key

    def get(self, owner: str, kind: type[S]) -> S:
        value = self.values.get(owner)
        if type(value) is not kind:
            value = self.values[owner] = kind() if value is None else self._convert(owner, _encode(value), kind)
            if (version := version_of(kind)) > 1:
                self.values[VERSIONS] = self._versions() | {owner: version}
        return value

    def _versions(self) -> dict[str, int]:
        return _decode(_encode(self.values.get(VERSIONS, {})), type=dict[str, int])

    def _convert(self, owner: str, stored: bytes, kind: type[S]) -> S:
        upgraded = stored
        try:
            if version_of(kind) > 1 and (version := self._versions().get(owner, 1)) < version_of(kind):
                upgraded = _encode(kind.upgrade(_decode(stored), version))  # type: ignore[attr-defined]
            return _decode(upgraded, type=kind)
        except Exception as error:  # `upgrade` may be a plugin's
            cause = str(error) if isinstance(error, msgspec.DecodeError) else type(error).__name__
            log.error("state_unreadable", policy=owner, key=self.key, cause=cause)
        self.values[UNFIT + owner] = msgspec.Raw(stored)
        with suppress(msgspec.DecodeError):
            return convert_what_fits(_decode(upgraded), kind)  # type: ignore[no-any-return]
        return kind()


class StateTable(Table):
    """One prefix's rows, as they were last committed."""

    def __init__(self, db: Db, prefix: str = "") -> None:
        super().__init__(db, prefix)
        self._mark = key_mark(prefix)

    def row(self, key: str) -> Row:
        row = Row(key)
        self.fill([row])
        return row

    def elsewhere(self) -> list["StateTable"]:
        """Returns the state tables of the database's other prefixes."""
        return [StateTable(self._db, prefix) for prefix in Prefixes(self._db, self._prefix).others()]

    def everywhere(self, key: str) -> list[Row]:
        """Returns the key's row under each prefix, this one's first."""
        return [table.row(key) for table in (self, *self.elsewhere())]

    def fill(self, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), KEYS_IN_A_READ):
            page = rows[start : start + KEYS_IN_A_READ]
            keys = [self._mark + row.key for row in page]
            stored = dict(
                self._db.execute(f"SELECT key, value FROM state WHERE key IN ({marks(keys)})", keys).fetchall()
            )
            try:
                for row, key in zip(page, keys, strict=True):
                    row.values = _ROW.decode(stored[key]) if key in stored else {}
            except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
                raise MalformedError("a row of state is malformed") from None

    def keys(self, scope: Scope, touched_since: int = 0) -> list[StateKey]:
        # `0` follows `/`, so this is the range of keys that start with the scope.
        statement, start = "SELECT key FROM state WHERE key > ? AND key < ? AND touched >= ?", self._mark + scope
        rows = self._db.execute(f"{statement} ORDER BY key", (f"{start}/", f"{start}0", touched_since))
        return [split_key(key.removeprefix(self._mark)) for (key,) in rows]

    def save(self, rows: Iterable[Row]) -> None:
        now = now_ms()
        self._db.executemany(
            "INSERT INTO state (key, value, touched) VALUES (?, ?, ?)"
            " ON CONFLICT (key) DO UPDATE SET value = excluded.value, touched = excluded.touched",
            [(self._mark + row.key, _encode(row.values), now) for row in rows],
        )

    def delete(self, keys: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM state WHERE key = ?", [(self._mark + key,) for key in keys])


class StateCache:
    """Rows in memory, with the changes that are not yet committed."""

    def __init__(self, capacity: int = CACHED_ROWS) -> None:
        self.capacity = capacity
        self._rows: OrderedDict[str, Row] = OrderedDict()
        self.unloaded: list[Row] = []
        """Rows that were asked for and are still empty shells. `Store.load` fills them all in one read."""
        self.changed: set[Row] = set()
        """Whoever changes a row adds it here."""
        self.dropped: set[str] = set()
        """The keys of rows that the next commit deletes."""
        self.evictable: set[str] = set()
        """The keys of rows that will not be needed soon. They leave the cache at the next commit."""

    def row(self, key: str) -> Row:
        row = self._rows.get(key)
        if row is None:
            row = self._rows[key] = Row(key)
            self.unloaded.append(row)
        else:
            self._rows.move_to_end(key)
        return row

    def put(self, row: Row, owner: str, value: msgspec.Struct) -> None:
        row.get(owner, type(value))  # notes the value's version
        row.values[owner] = value
        self.changed.add(row)

    def committed(self) -> None:
        self.changed.clear()
        while self.dropped:
            self._rows.pop(self.dropped.pop(), None)
        while self.evictable:
            self._rows.pop(self.evictable.pop(), None)
        while len(self._rows) > self.capacity:
            self._rows.popitem(last=False)

    def discard(self) -> None:
        """Forgets all that is in memory, so that what was not committed never happened."""
        self.changed.clear()
        self.dropped.clear()
        self.unloaded.clear()
        self._rows.clear()


def version_of(kind: type) -> int:
    """Returns a state class's `VERSION`, or 1. A class that sets it has a static `upgrade(stored, version)`."""
    return int(getattr(kind, "VERSION", 1))


def convert_what_fits(stored: Any, kind: Any) -> Any:
    """Converts `stored` to `kind`, dropping what does not fit. Raises ValidationError if nothing does."""
    try:
        return msgspec.msgpack.decode(msgspec.msgpack.encode(stored), type=kind)
    except msgspec.ValidationError:
        if not isinstance(stored, dict):
            raise
        if get_origin(kind) is dict:
            kinds = dict.fromkeys(stored, get_args(kind)[1])
        elif isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            kinds = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        else:
            raise
    kept = {}
    for name in stored.keys() & kinds.keys():
        try:
            kept[name] = convert_what_fits(stored[name], kinds[name])
        except msgspec.ValidationError:
            continue
    in_order = {name: kept[name] for name in stored if name in kept}
    return msgspec.msgpack.decode(msgspec.msgpack.encode(in_order), type=kind)
