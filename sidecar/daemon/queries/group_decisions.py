"""Groups similar decisions into a short list for the GUI."""

from collections.abc import Hashable, Iterable
from typing import Any

from sidecar.settings import Settings
from sidecar.store.decisions import Decision, Repeated

MAX_DECISIONS = 20
MAX_TEXT_CHARS = 1000
MAX_NAMED = 3
MAX_FIGURES = 12
KIND_FIGURES = ("rule", "cap", "program", "model")
"""The figures that say what a built-in policy found. The others only say how much."""


def group_decisions(decisions: Iterable[Repeated], settings: Settings) -> dict[str, Any]:
    """Returns one entry for each group. Stops come first, then denials, so that the limit does not cut them off."""
    built_in = {policy.name for policy in settings.policies if settings.is_built_in(policy)}
    runs: dict[Hashable, list[Repeated]] = {}
    for repeated in decisions:
        runs.setdefault(_kind(repeated.first, built_in), []).append(repeated)
    listed = sorted(map(_summary, runs.values()), key=lambda run: (run["command"] != "stop", run["command"] != "deny"))
    return {"decisions": listed[:MAX_DECISIONS], "omitted": sum(run["count"] for run in listed[MAX_DECISIONS:])}


def describe(decision: Decision) -> dict[str, Any]:
    figures = list(decision.figures.items())[:MAX_FIGURES]
    return {
        "id": decision.id,
        "at": decision.at,
        "policy": decision.policy,
        "command": decision.command,
        "status": decision.status,
        "tool": decision.tool,
        "text": decision.text[:MAX_TEXT_CHARS],
        "figures": {name: value[:MAX_TEXT_CHARS] if isinstance(value, str) else value for name, value in figures},
    }


def _kind(decision: Decision, built_in: set[str]) -> Hashable:
    """Returns the key that a decision is grouped by. For a plugin's decision that includes its text."""
    about: Hashable = (decision.tool, decision.text)
    if decision.policy in built_in and decision.figures:
        about = tuple(decision.figures.get(name) for name in KIND_FIGURES)
    return decision.policy, decision.command, decision.status, about


def _summary(run: list[Repeated]) -> dict[str, Any]:
    """Returns the latest of the run, with the first few of the paths, or else the tools, that the run was about."""
    decisions = [repeated.first for repeated in run]
    names = dict.fromkeys(str(name) for each in decisions if (name := each.figures.get("path") or each.tool))
    return describe(max(decisions, key=lambda decision: decision.id)) | {
        "count": sum(repeated.times for repeated in run),
        "about": [name[:MAX_TEXT_CHARS] for name in list(names)[:MAX_NAMED]],
        "aboutMore": max(0, len(names) - MAX_NAMED),
    }
