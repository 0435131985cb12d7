"""Converts between nested tables and dotted keys, such as `budget.max_files`."""

from collections.abc import Mapping
from typing import Any


def flatten(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the values by dotted key. It goes one level down: what a table's key holds is one value."""
    flat: dict[str, Any] = {}
    for name, table in tables.items():
        flat |= {f"{name}.{key}": value for key, value in table.items()} if isinstance(table, dict) else {name: table}
    return flat


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turns dotted keys back into tables."""
    tables: dict[str, Any] = {}
    for dotted, value in values.items():
        name, _, key = dotted.partition(".")
        before = tables.get(name)
        tables[name] = (before if isinstance(before, dict) else {}) | {key: value} if key else value
    return tables
