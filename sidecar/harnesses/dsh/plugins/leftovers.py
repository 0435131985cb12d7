"""Finds the replaced plugins that dsh still loads. Beside the sidecar they would continue, deny and meter twice."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from sidecar.harnesses.dsh.plugins.sources import Faults, Row, profiles, read_object, read_rows

CONTINUE, BUDGET, TURNKEEPER = "dsh-plugin-continue-on-limit", "dsh-change-budget", "dsh-turnkeeper"
ROW_IDS = {CONTINUE: "continue-on-limit", BUDGET: "change-budget", TURNKEEPER: "turnkeeper"}


@dataclass(frozen=True)
class Leftover:
    """A replaced plugin that dsh still loads, and how to remove it."""

    name: str
    remedy: str


def installed_plugins(dsh_home: Path, faults: Faults | None = None) -> list[Leftover]:
    """The replaced plugins that dsh loads, once for each row or profile. A disabled one is left out."""
    faults = faults or Faults()
    shared = read_rows(dsh_home, faults)
    found = _inserted(shared, shared)
    for profile in profiles(dsh_home):
        own = read_rows(profile, faults)
        found += _inserted(own, own + shared)
        for name in _bundles(profile / "package.json", faults):
            if not _disabled(ROW_IDS[name], own + shared):
                command = shlex.join(["dsh", "plugin", "--profile", profile.name, "remove", name])
                by_hand = f"delete it from dsh.profile.bundles in {profile / 'package.json'}"
                found.append(Leftover(name, f"run `{command}`, or {by_hand}"))
    return found


def plugin_of(row: Row) -> str | None:
    """The replaced plugin that a row names: by its usual id, or by its package, which may be part of a path."""
    parts = re.split(r"[/\\]", str(row.fields.get("name")))
    return next((name for name, row_id in ROW_IDS.items() if row.fields.get("id") == row_id or name in parts), None)


def _inserted(rows: list[Row], applied: list[Row]) -> list[Leftover]:
    return [
        Leftover(name, f"delete its row at {row.place}, and leave [] if the file then holds nothing")
        for row in rows
        if row.inserted and (name := plugin_of(row)) and not _disabled(row.fields.get("id"), applied)
    ]


def _disabled(row_id: object, rows: list[Row]) -> bool:
    marks = [row.fields["disabled"] for row in rows if row.fields.get("id") == row_id and "disabled" in row.fields]
    return marks[-1:] == [True]


def _bundles(file: Path, faults: Faults) -> list[str]:
    match read_object(file, faults):
        case {"dsh": ({"profile": {"bundles": list(bundles)}}, _)}:
            return [name for name in ROW_IDS if name in bundles]
    return []
