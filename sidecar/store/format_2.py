"""Upgrades a store from format 1 to 2. It works on plain JSON, so no later change to a record's type alters it."""

import re
from decimal import Decimal
from typing import Any

import msgspec

from sidecar.encoding import encode_json
from sidecar.store import alerts, logs, long_names, prefixes, running, sums, turns, views
from sidecar.store.database import Db
from sidecar.store.errors import MalformedError

PAGE = 2000
ONLY_HARNESS = "dsh"
"""Format 1 knew no other."""

_SPELLED_CALL = re.compile(r"(?s)(.*) (?:(\d{1,15})ms|(?:(\d{1,12})m)?(\d{1,12}(?:\.\d+)?)s)")
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode


def slowest_calls(spelled: list[str] | tuple[str, ...]) -> list[dict[str, Any]]:
    """Reads `bash 2m5s` as a tool and its milliseconds. What has another form is left out."""
    calls = []
    for found in filter(None, map(_SPELLED_CALL.fullmatch, spelled)):
        tool, ms, minutes, seconds = found.groups()
        calls.append({"tool": tool, "ms": int(ms) if ms else int(minutes or 0) * 60_000 + round(float(seconds) * 1000)})
    return calls


def _rewrite_records(db: Db) -> None:
    last = 0
    while rows := db.execute(
        "SELECT id, host, record FROM turns WHERE id > ? ORDER BY id LIMIT ?", (last, PAGE)
    ).fetchall():
        db.executemany(
            "UPDATE turns SET parent = ?, denied_by = ?, imported = ?, gap = ?, unchecked = ?, record = ? WHERE id = ?",
            [(*_columns(host, text), number) for number, host, text in rows],
        )
        last = rows[-1][0]


def _columns(host: str, text: str) -> tuple[object, ...]:
    try:
        record = _decode(text)
        usage = {"model": record["model"], "provider": "", "calls": record["modelCalls"]}
        usage |= {"tokens": record["tokens"], "costUsd": record["costUsd"]}
        record["harness"], record["host"] = ONLY_HARNESS, host
        record["incomplete"] = record["lostEvents"] > 0 or record["reason"] == "interrupted"
        record["models"] = [usage] if record["model"] or record["tokens"]["total"] else []
        record["slowestCalls"] = slowest_calls(record["slowest"])
        denied_by = "".join(f"\n{policy}\n" for policy in record["denials"])
        flags = (int(record["imported"]), int(record["gap"]), record["unchecked"])
    except (msgspec.DecodeError, KeyError, TypeError):
        raise MalformedError("a record is malformed") from None
    return record["parent"], denied_by, *flags, encode_json(record).decode()


STEPS = (
    f"ALTER TABLE turns ADD COLUMN harness TEXT NOT NULL DEFAULT '{ONLY_HARNESS}'",
    "ALTER TABLE turns ADD COLUMN parent TEXT",
    "ALTER TABLE turns ADD COLUMN denied_by TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE turns ADD COLUMN imported INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE turns ADD COLUMN gap INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE turns ADD COLUMN unchecked INTEGER NOT NULL DEFAULT 0",
    f"ALTER TABLE decisions ADD COLUMN harness TEXT NOT NULL DEFAULT '{ONLY_HARNESS}'",
    _rewrite_records,
    "CREATE INDEX turns_by_parent ON turns (parent) WHERE parent IS NOT NULL",
    *prefixes.FORMAT_2,
    *running.FORMAT_2,
    *alerts.FORMAT_2,
    *turns.FORMAT_2,
    *logs.FORMAT_2,
    *long_names.FORMAT_2,
    *views.FORMAT_2,
    *sums.FORMAT_2,
)
