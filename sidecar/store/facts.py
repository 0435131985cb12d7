"""Works out the shared facts that policies read: the step gate, from the ledger, and the answers to advice."""

from policies import guards
from policies.facts import DAY_MS, Facts, Gate
from policies.guards.step_gate import gate_from
from sidecar.store.store import Store

GATE_REFRESH_MS = 4 * 60_000


def read_gate(store: Store, settings: guards.Settings, now: int) -> Gate:
    if settings.step_gate_mode == "fixed":
        return gate_from(settings, ())
    since = now - settings.step_gate_window_days * DAY_MS
    return gate_from(settings, store.turns.by_tool_calls(since, now, settings.step_gate_work_turn_min))


def read_facts(store: Store, gate: Gate) -> Facts:
    answers = store.advice.latest()
    return Facts(
        gate,
        accepted={a.kind: a.until for a in answers if a.decision == "accept"},
        muted={a.kind: a.until for a in answers if a.decision == "reject"},
    )
