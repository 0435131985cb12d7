"""Tells whether a change of one setting loosens a guard. A key that is not listed here is taken to loosen it."""

from functools import cache
from math import inf
from typing import Any

from policies import quota, spend
from sidecar.settings.keys import flatten
from sidecar.settings.schema import Settings

HARMLESS = frozenset({"log.level", "spend.at_cap", "quota.at_cap", "continue.min_interval_ms", "resume.first_wait_ms"})
LIMITS = frozenset(
    {f"spend.{cap.key}" for cap in spend.CAPS}
    | {f"quota.{key}" for key in quota.KEYS.values()}
    | {"budget.max_files", "budget.max_mutations", "budget.max_bytes"}
    | {"guards.step_gate", "guards.step_gate_floor", "guards.step_gate_ceil", "guards.step_gate_multiplier"}
    | {"guards.retry_gate", "guards.slow_learn_ms", "guards.slow_block_ms"}
    | {"stop.after_denials", "stop.after_idle_steps", "stop.after_idle_rounds"}
    | {"continue.max_consecutive", "resume.give_up_after_ms", "notify.approval_after_ms", "notify.stalled_after_ms"}
    | {"notify.finished_after_ms"}
)
"""The lower, the stricter."""
ZERO_IS_NO_LIMIT = frozenset({"continue.max_consecutive"})
FLOORS = frozenset({"bridge.deadline_ms", "retention.record_days", "retention.idle_session_days"})
"""The higher, the stricter."""
ACTIONS = ("off", "warn", "ask", "deny")
LOOSEST_FIRST: dict[str, tuple[object, ...]] = {
    "mode": ("observe", "enforce"),
    "reset_at": ("turn", "prompt"),
    "bridge.on_failure": ("allow", "deny"),
    "budget.scope": ("turn", "prompt"),
    "budget.shell": (False, True),
    "guards.retry_match": ("call", "tool"),
    "spend.unpriced": spend.UNPRICED,
    # These two let work go on, so off is the stricter.
    "continue.enabled": (True, False),
    "resume.enabled": (True, False),
    "metrics.enabled": (True, False),
}


@cache
def _defaults() -> dict[str, Any]:
    return flatten(Settings().in_force())


def loosens(key: str, old: Any, new: Any) -> bool:
    """Judges a change between two valid values of a dotted key. None stands for a key that is not set."""
    old, new = (_defaults().get(key) if value is None else value for value in (old, new))
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        if key == "guards.exempt":
            return not set(new) <= set(old)
        return not set(old) <= set(new) if key == "notify.on" else list(old) != list(new)
    if old == new or key in HARMLESS:
        return False
    if key in LIMITS:
        old, new = (inf if each is None or (not each and key in ZERO_IS_NO_LIMIT) else each for each in (old, new))
        return bool(new > old)
    if key in FLOORS:
        return bool(new < old)
    order = LOOSEST_FIRST.get(key) or ((False, True) if key.endswith(".enabled") else ())
    order = ACTIONS if key.endswith("action") else order
    return not (old in order and new in order and order.index(new) > order.index(old))
