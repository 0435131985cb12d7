"""Carries the plugins' settings into `sidecar.toml`, around the values and comments that are there."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_type_hints

import tomlkit
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.scalarbool import ScalarBoolean

from policies.builtin import BUILT_IN
from sidecar.errors import SidecarError
from sidecar.harnesses.dsh.plugins.leftovers import BUDGET, CONTINUE, TURNKEEPER, plugin_of
from sidecar.harnesses.dsh.plugins.sources import Faults, Location, Row, profiles, read_object, read_rows
from sidecar.paths import write_atomically
from sidecar.settings.checks import problems, show

BOM = "\ufeff"
SURROGATE = re.compile(r"[\ud800-\udfff]")
TABLES = {CONTINUE: "continue", BUDGET: "budget", TURNKEEPER: "guards"}
KEYS = {
    CONTINUE: {
        "enabled": "enabled",
        "continueText": "text",
        "maxConsecutive": "max_consecutive",
        "minIntervalMs": "min_interval_ms",
    },
    BUDGET: {
        "maxFilesPerTurn": "max_files",
        "maxMutationsPerTurn": "max_mutations",
        "maxPayloadBytesPerTurn": "max_bytes",
    },
    TURNKEEPER: {
        "enabled": "enabled",
        "exempt": "exempt",
        "stepGate": "step_gate",
        "stepGateMode": "step_gate_mode",
        "stepGateFloor": "step_gate_floor",
        "stepGateCeil": "step_gate_ceil",
        "stepGateMultiplier": "step_gate_multiplier",
        "stepGateMinSamples": "step_gate_min_samples",
        "stepGateWindowDays": "step_gate_window_days",
        "stepGateWorkTurnMin": "step_gate_work_turn_min",
        "retryGate": "retry_gate",
        "slowLearnMs": "slow_learn_ms",
        "slowBlockMs": "slow_block_ms",
    },
}


@dataclass(frozen=True)
class Setting:
    table: str
    key: str
    value: Any
    name: str
    """The plugin's name for it."""
    place: Location

    def __str__(self) -> str:
        return f"{self.table}.{self.key} = {show(self.value)}"


@dataclass
class Merge:
    added: list[Setting] = field(default_factory=list)
    kept: list[tuple[Setting, Any]] = field(default_factory=list)
    """Each with the person's own value, which differs and stays."""
    same: int = 0


def merge_settings(dsh_home: Path, file: Path, faults: Faults, *, dry_run: bool) -> Merge:
    """`file` has to be valid, or absent."""
    text = file.read_bytes().decode() if file.exists() else ""
    own = tomllib.loads(text.removeprefix(BOM))
    merge, wanted = Merge(), []
    for setting in _found(dsh_home, faults):
        value = own.get(setting.table, {}).get(setting.key)
        if value is None:
            wanted.append(setting)
        elif value == setting.value:
            merge.same += 1
        else:
            merge.kept.append((setting, value))
    merge.added = _admit(wanted, own, faults)
    if merge.added:
        merged = _edited(text, merge.added)
        if tomllib.loads(merged.removeprefix(BOM)) != own:
            raise SidecarError(f"{file}: cannot add to it as it is laid out; add: {', '.join(map(str, merge.added))}")
        if not dry_run:
            write_atomically(file, merged.encode(), mode=file.stat().st_mode & 0o777 if file.exists() else 0o600)
    return merge


def _found(dsh_home: Path, faults: Faults) -> list[Setting]:
    """One daemon serves every profile, so where two disagree the first one's valid value stands."""
    found: dict[tuple[str, str], Setting] = {}
    for plugin, name, value, place in _entries(dsh_home, faults):
        if name not in KEYS[plugin]:
            faults.add(place, f"{show(name)} is not a setting of {plugin}; its keys are {', '.join(KEYS[plugin])}")
            continue
        setting = Setting(TABLES[plugin], KEYS[plugin][name], _converted(plugin, name, value), name, place)
        if cause := _problem(setting):
            faults.add(place, cause)
        elif (first := found.setdefault((setting.table, setting.key), setting)).value != setting.value:
            faults.add(place, f"{name} = {show(value)} gives way to {show(first.value)} at {first.place}")
    return list(found.values())


def _problem(setting: Setting) -> str:
    name, value = setting.name, setting.value
    if isinstance(value, TaggedScalar):
        return f"{name} is an expression that only dsh can work out; set {setting.key} yourself"
    for text in value if isinstance(value, list) else [value]:
        if isinstance(text, str) and SURROGATE.search(text):
            return f"{name} = {show(value)} holds half of a character; type it without the \\u escape"
    kind = get_type_hints(_table_type(setting), include_extras=True)[setting.key]
    return next(problems(value, kind, name), "")


def _entries(dsh_home: Path, faults: Faults) -> Iterator[tuple[str, str, Any, Location]]:
    shared, own = read_rows(dsh_home, faults), [read_rows(profile, faults) for profile in profiles(dsh_home)]
    for plugin in (CONTINUE, BUDGET):
        # dsh applies the home's patch after a profile's, and a row's `config` replaces the whole of an earlier one.
        for row in _last_config(plugin, shared) or [row for rows in own for row in _last_config(plugin, rows)]:
            config = row.fields["config"] or {}
            if not isinstance(config, dict):
                faults.add(row.place, f"the config of {plugin} is not a plain set of keys and values")
                continue
            for name, value in config.items():
                position = (config.lc.data or {}).get(name)  # type: ignore[attr-defined]  # none for a merged key
                yield plugin, str(name), value, Location(row.place.file, position[0] + 1) if position else row.place
    for name, (value, place) in (read_object(dsh_home / "turnkeeper.config.json", faults) or {}).items():
        yield TURNKEEPER, name, value, place


def _last_config(plugin: str, rows: list[Row]) -> list[Row]:
    return [row for row in rows if plugin_of(row) == plugin and "config" in row.fields][-1:]


def _converted(plugin: str, name: str, value: Any) -> Any:
    """The value as the plugin understood it."""
    if plugin == TURNKEEPER and isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    match value:
        case bool() | ScalarBoolean():
            return bool(value)
        case 0 if name == "stepGateWorkTurnMin":  # the plugin never learns from a turn with no calls, so 0 acts as 1
            return 1
        case int() | float():  # JavaScript has one kind of number
            return int(value) if value % 1 == 0 else float(value)
        case str():
            return value.strip()
    return value


def _table_type(setting: Setting) -> type:
    return next(policy.settings for policy in BUILT_IN if policy.table_name == setting.table)


def _admit(wanted: list[Setting], own: dict[str, Any], faults: Faults) -> list[Setting]:
    """Adds to `own` the settings that fit with it. It takes two rounds: a floor may need its ceiling first."""
    refused: dict[str, str] = {}
    for setting in wanted * 2:
        table = own.get(setting.table, {}) | {setting.key: setting.value}
        refused[str(setting)] = next(problems(table, _table_type(setting), setting.table), "")
        if not refused[str(setting)]:
            own[setting.table] = table
    for setting in wanted:
        if cause := refused[str(setting)]:
            faults.add(setting.place, f"{setting.name} = {show(setting.value)} does not fit with the rest of {cause}")
    return [setting for setting in wanted if not refused[str(setting)]]


def _edited(text: str, settings: list[Setting]) -> str:
    """tomlkit reads no byte-order mark, and ends the lines that it adds with a bare line feed."""
    document = tomlkit.parse(text.removeprefix(BOM).replace("\r\n", "\n"))
    for setting in settings:
        document.setdefault(setting.table, tomlkit.table())[setting.key] = setting.value
    return BOM * text.startswith(BOM) + document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n")
