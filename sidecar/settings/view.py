"""Prepares the settings for `sidecar config`: resolved for a session, with their sources and without secrets."""

from typing import Any

from msgspec import Struct

from policies.traits import Traits
from sidecar.settings.checks import without_secrets
from sidecar.settings.schema import Settings

OPERATORS_OWN = ("broker", "store", "metrics", "log")
"""Tables about the daemon's machine, which limit no host."""


class View(Struct):
    values: dict[str, Any]
    """Laid out as in the file."""
    sources: dict[str, str]
    """By dotted key, for the values that are not defaults."""
    zone: str
    host: str = ""
    operator: bool = True
    """Whether it was made for the daemon's own login."""
    file_refused: bool = False
    """The daemon runs on its last good settings."""


def view_of(settings: Settings, host: str, traits: Traits, project: str, *, operator: bool = True) -> View:
    """Returns what holds for a session. Without a project, the overrides that depend on one are listed, not applied."""
    resolved = settings.resolve(host, traits, project)
    values = resolved.in_force()
    values.pop("override", None)
    undecided = [
        each.as_written()
        for each in settings.overrides
        if each.concerns(host)
        and not project
        and (each.pattern or each.matchers.get("harness", traits.name) != traits.name)
    ]
    if undecided:
        values["override"] = undecided
    if not operator:
        values = {name: value for name, value in values.items() if name not in OPERATORS_OWN}
    sources = dict.fromkeys(sorted(settings.written), "the file") | resolved.sources
    shown = {key: source for key, source in sources.items() if key.partition(".")[0] in values}
    return View(without_secrets(values), shown, str(settings.zone()), host, operator)
