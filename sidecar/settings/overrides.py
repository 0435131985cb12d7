"""Reads and checks the `[[override]]` tables, whose values hold only for some projects, hosts or harnesses."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import combinations
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from policies.policy import Table
from sidecar.harnesses import TRAITS
from sidecar.settings.checks import problems, show
from sidecar.settings.keys import flatten, nest
from sidecar.settings.patterns import Parts, ProjectPattern, is_anchored, names_may_overlap

MAX_OVERRIDES = 1000
MATCHERS = ("project", "host", "harness")
ON_FAILURE = "bridge.on_failure"

_SHARED_CAP = "that cap is shared by everyone"
_RECEIVERS = "all alerts go to the same receivers"
_LEARNED = "the gate is learned once, from everyone's turns"
FOR_EVERYONE = {
    "spend.max_usd_per_day": _SHARED_CAP,
    "spend.max_usd_per_month": _SHARED_CAP,
    "spend.enabled": "that would lift the caps that everyone shares",
    "notify.urls": _RECEIVERS,
    "notify.urls_file": _RECEIVERS,
    "guards.step_gate_multiplier": _LEARNED,
    "guards.step_gate_min_samples": _LEARNED,
    "guards.step_gate_window_days": _LEARNED,
    "guards.step_gate_work_turn_min": _LEARNED,
}
"""The policies' keys that neither an override nor a job may set, each with the reason."""

if TYPE_CHECKING:
    HarnessName = str
else:
    HarnessName = Literal[tuple(TRAITS)]
Project = Annotated[str, Meta(min_length=1, max_length=4096, description="a path or a glob in quotes")]
Host = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.@*?-]{1,64}\Z", description="a host's login, or a glob of logins")]


class Override(Struct, frozen=True):
    """One `[[override]]`. It holds for a session that meets all of its matchers."""

    number: int
    """Its place in the file, from 1."""
    matchers: dict[str, str]
    values: dict[str, Any]
    """By dotted key."""
    pattern: ProjectPattern | None = None

    @property
    def name(self) -> str:
        return _name(self.number, self.matchers)

    def matches(self, host: str, harness: str, project: Parts | None, *, remote: bool) -> bool:
        """Tells whether it holds for a session. `project` is None if the bridge names none."""
        return (
            self.matchers.get("harness", harness) == harness
            and self.concerns(host)
            and (not self.pattern or (project is not None and self.pattern.covers(project, remote=remote)))
        )

    def concerns(self, host: str) -> bool:
        return "host" not in self.matchers or fnmatchcase(host, self.matchers["host"])

    def may_overlap(self, other: "Override") -> bool:
        return all(
            names_may_overlap(self.matchers.get(key, "*"), other.matchers.get(key, "*")) for key in ("host", "harness")
        ) and (not self.pattern or not other.pattern or self.pattern.may_overlap(other.pattern))

    def as_written(self) -> dict[str, Any]:
        return self.matchers | nest(self.values)


class _Bridge(Struct, forbid_unknown_fields=True):
    on_failure: Literal["allow", "deny"] = "allow"


class _Values(Struct, forbid_unknown_fields=True):
    """The keys that may be set beside the policies' tables. The defaults are never read."""

    mode: Literal["enforce", "observe"] = "enforce"
    on_failure: Literal["allow", "deny"] = "allow"
    bridge: _Bridge | None = None


class _Matchers(_Values):
    project: Project = ""
    host: Host = ""
    harness: HarnessName = "dsh"


def changed(table: Table, values: Mapping[str, Any]) -> Table:
    """Returns a copy of a table with some values replaced. Raises msgspec.ValidationError."""
    return msgspec.convert(msgspec.to_builtins(table) | dict(values), type(table))


def dotted_values(raw: Mapping[str, Any]) -> dict[str, Any]:
    return {ON_FAILURE if key == "on_failure" else key: value for key, value in flatten(raw).items()}


class Checker:
    """Checks values that are to be laid over the policies' `tables`."""

    def __init__(self, tables: Mapping[str, Table], *, matchers: bool) -> None:
        self._tables = {name: msgspec.to_builtins(table) for name, table in tables.items()}
        fields = [
            (f"table_{n}", type(table), msgspec.field(default=None, name=name))
            for n, (name, table) in enumerate(tables.items())
        ]
        self._kind = msgspec.defstruct("Values", fields, bases=(_Matchers if matchers else _Values,))

    def problems(self, raw: Mapping[str, Any]) -> Iterator[str]:
        for key in flatten(raw):
            if key in FOR_EVERYONE:
                yield f"{key} cannot be overridden: {FOR_EVERYONE[key]}"
        whole = {
            name: self._tables[name] | value if name in self._tables and isinstance(value, dict) else value
            for name, value in raw.items()
        }
        if isinstance(bridge := whole.get("bridge"), dict):
            yield from problems(whole.pop("bridge"), _Bridge, "bridge")
            if "on_failure" in bridge and "on_failure" in raw:
                yield "on_failure is set twice"
        yield from problems(whole, self._kind)


def read_overrides(raw: object, tables: Mapping[str, Table]) -> tuple[tuple[Override, ...], list[str]]:
    """Returns the overrides of a file whose policies have these `tables`, and a message for each fault in them."""
    if not isinstance(raw, list) or not all(isinstance(item, dict) for item in raw):
        return (), ["override has to be a list of tables: begin each with [[override]], in double brackets"]
    if len(raw) > MAX_OVERRIDES:
        return (), [f"there are {len(raw)} overrides; {MAX_OVERRIDES} is the limit"]
    if not raw:
        return (), []
    checker, overrides, found = Checker(tables, matchers=True), [], []
    for number, item in enumerate(raw, 1):
        matchers = {key: item[key] for key in MATCHERS if key in item}
        values = dotted_values({key: value for key, value in item.items() if key not in MATCHERS})
        if faults := list(checker.problems(item)) or list(_shape_problems(matchers, values)):
            found += [f"{_name(number, matchers)}: {fault}" for fault in faults]
        else:
            pattern = ProjectPattern.of(matchers["project"]) if "project" in matchers else None
            overrides.append(Override(number, matchers, values, pattern))
    return tuple(overrides), found or list(_clashes(overrides, tables))


def _name(number: int, matchers: Mapping[str, object]) -> str:
    where = ", ".join(f"{key} = {show(value, key)}" for key, value in matchers.items())
    return f"override {number} ({where})" if where else f"override {number}"


def _shape_problems(matchers: Mapping[str, str], values: Mapping[str, Any]) -> Iterator[str]:
    if not matchers:
        yield "it matches on nothing; give it a project, a host or a harness"
    if not values:
        yield "it sets nothing; write its keys under it, as budget.max_files = 60, since a [table] line ends it"
    if not is_anchored(matchers.get("project", "/")):
        yield "project has to begin with /, ~/, **/ or a drive"


def _clashes(overrides: list[Override], tables: Mapping[str, Table]) -> Iterator[str]:
    """Reports the first two overrides that can meet in one session and then break a table's rule across its keys."""
    for name, table in tables.items():
        if not hasattr(table, "__post_init__"):
            continue
        setters = [(override, own) for override in overrides if (own := nest(override.values).get(name))]
        for (first, earlier), (second, later) in combinations(setters, 2):
            if earlier.keys() <= later.keys():
                continue
            try:
                changed(table, earlier | later)
            except msgspec.ValidationError as error:
                if first.may_overlap(second):
                    yield f"{first.name} and {second.name} can both match a session, and then {name}: {error}"
                    return
