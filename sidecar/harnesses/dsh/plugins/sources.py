"""Reads the plugins' files. What cannot be read becomes a fault with its file and line, and the rest goes on."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

MAX_BYTES = 1 << 20
LISTED_FAULTS = 100
NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"


@dataclass(frozen=True, order=True)
class Location:
    """A line of a file, or with line 0 the file as a whole."""

    file: Path
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


class Faults:
    """Collects what could not be read. Past a limit for each file, faults are only counted."""

    def __init__(self) -> None:
        self._counts: Counter[Path] = Counter()
        self._listed: dict[tuple[Location, str], None] = {}

    def add(self, location: Location, cause: str) -> None:
        if (location, cause) not in self._listed:  # a patch is read for its settings, and again for what it loads
            self._counts[location.file] += 1
            if self._counts[location.file] <= LISTED_FAULTS:
                self._listed[location, cause] = None

    def lines(self) -> list[str]:
        more = {file: count - LISTED_FAULTS for file, count in self._counts.items() if count > LISTED_FAULTS}
        listed = [f"{location}: {cause}" for location, cause in sorted(self._listed)]
        return listed + [f"{file}: and {count:,} more" for file, count in more.items()]


@dataclass(frozen=True)
class Row:
    """One mention of a plugin in a `cordis.patch.yml`."""

    place: Location
    fields: Any
    """A mapping that knows the line of each key."""
    inserted: bool


def profiles(dsh_home: Path) -> list[Path]:
    return sorted(folder for folder in dsh_home.glob("profiles/*") if folder.is_dir())


def read_object(file: Path, faults: Faults) -> dict[str, tuple[Any, Location]] | None:
    """Each value of a JSON object, and where its key stands. None if the file is absent or unreadable."""
    text = _read(file, faults)
    if not text.strip():
        return None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        faults.add(Location(file, getattr(error, "lineno", 0)), f"not valid JSON: {getattr(error, 'msg', error)}")
        return None
    if not isinstance(content, dict):
        faults.add(Location(file, 1), "not a JSON object in { }")
        return None
    lines = {key: number for number, line in enumerate(text.split("\n"), 1) for key in re.findall(r'"(\w+)"\s*:', line)}
    return {key: (value, Location(file, lines.get(key, 0))) for key, value in content.items()}


def read_rows(folder: Path, faults: Faults) -> list[Row]:
    """The rows of a folder's patch, in the order in which dsh applies them."""
    file = folder / "cordis.patch.yml"
    try:
        entries = YAML().load(_read(file, faults)) or []  # the round-trip loader keeps lines, and leaves `!!js` alone
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        faults.add(Location(file, mark.line + 1 if mark else 0), f"not valid YAML: {getattr(error, 'problem', error)}")
        return []
    if not isinstance(entries, list):
        faults.add(Location(file, 1), "not a list of entries, each beginning with `- `")
        return []
    rows = []
    for entry in _mappings(entries):
        for fields in _mappings(entry["insert"]) if "insert" in entry else [entry]:
            rows.append(Row(Location(file, fields.lc.line + 1), fields, inserted=fields is not entry))
    return rows


def _mappings(items: object) -> list[Any]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _read(file: Path, faults: Faults) -> str:
    try:
        if file.stat().st_size <= MAX_BYTES:
            return file.read_text(encoding="utf-8-sig")
        faults.add(Location(file), "longer than the limit of 1 MiB")
    except FileNotFoundError:
        pass
    except OSError as error:
        faults.add(Location(file), f"cannot read it: {error.strerror}")
    except UnicodeDecodeError as error:
        faults.add(Location(file, error.object.count(b"\n", 0, error.start) + 1), NOT_UTF8)
    return ""
