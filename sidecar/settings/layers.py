"""Works out one session's policy tables, by applying its harness's defaults, its overrides and its job's values."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from policies import spend
from policies.policy import Table
from sidecar.settings.checks import show
from sidecar.settings.keys import flatten, nest
from sidecar.settings.overrides import FOR_EVERYONE, ON_FAILURE, changed

JOB = "the job"
JOB_CAP = "spend.max_usd_per_job"
WIDER_CAPS = frozenset(f"spend.{cap.key}" for cap in spend.CAPS if cap.shared)
"""Caps that outlast a job, which a host other than the operator may only lower."""


class Layer(NamedTuple):
    source: str
    """Where its values come from, in words."""
    values: Mapping[str, Any]
    restricted: bool = False
    """It comes from a host that is not the operator."""


class Stack:
    """Applies layers to the tables, in order. An invalid value is left out, so that the earlier one holds."""

    def __init__(self, tables: Mapping[str, Table], layers: Iterable[Layer]) -> None:
        self.tables = dict(tables)
        self.own: dict[str, Any] = {}
        """The values that belong to no policy."""
        self.sources: dict[str, str] = {}
        for layer in layers:
            self._lay(layer)

    def _lay(self, layer: Layer) -> None:
        barred = FOR_EVERYONE.keys() | (dict(beyond_a_host(layer.values, self.tables)) if layer.restricted else ())
        values = {key: value for key, value in layer.values.items() if key not in barred}
        if layer.source == JOB and values.get(JOB_CAP):  # a job's cap holds even where the others are switched off
            values.setdefault("spend.enabled", True)
        for key in values.keys() & {"mode", ON_FAILURE}:
            self.own[key], self.sources[key] = values[key], layer.source
        for name, keys in nest(values).items():
            if name in self.tables and not self._set(name, keys, layer.source):
                for key, value in keys.items():
                    self._set(name, {key: value}, layer.source)

    def _set(self, name: str, values: dict[str, Any], source: str) -> bool:
        with suppress(msgspec.ValidationError):
            self.tables[name] = changed(self.tables[name], values)
            self.sources |= dict.fromkeys(flatten({name: values}), source)
            return True
        return False


def beyond_a_host(values: Mapping[str, Any], tables: Mapping[str, Table]) -> Iterator[tuple[str, str]]:
    """Yields each of a job's values that only the operator may set, with a message. The values have to be valid."""
    caps = flatten({"spend": msgspec.to_builtins(tables.get("spend") or spend.Settings())})
    for key, value in values.items():
        if key in ("mode", ON_FAILURE) or key.endswith(".enabled") or key.startswith("notify."):
            yield key, f"{key} can be set only with the daemon's own login"
        elif (key in WIDER_CAPS and caps[key] is not None and (value is None or value > caps[key])) or (
            key == "spend.unpriced" and spend.UNPRICED.index(value) < spend.UNPRICED.index(caps[key])
        ):
            yield key, f"{key} is {show(caps[key])} for this host, and only the daemon's own login can loosen it"
