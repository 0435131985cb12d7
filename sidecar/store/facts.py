"""Works out the shared facts that policies read: the step gate, the answers to advice, and others' spending."""

from collections import Counter

from policies import guards, spend
from policies.facts import DAY_MS, Facts, Gate
from policies.guards.step_gate import gate_from
from sidecar.store.keys import GLOBAL
from sidecar.store.logs import FoundCost
from sidecar.store.states import Row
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


def caps_counting(turn: FoundCost, day: str) -> list[str]:
    """Returns the keys of `Facts.spent_in_logs` that a cost counts under. A log names no prompt or job."""
    caps = (cap for cap in spend.CAPS if cap.scope not in ("prompt", "job"))
    return [cap.log_key(turn.host, turn.project, turn.root, day) for cap in caps]


def read_spent_elsewhere(store: Store) -> dict[str, int]:
    """Returns what the daemons of the database's other prefixes have spent, for `Facts.spent_elsewhere`."""
    spent: Counter[str] = Counter()
    for state in store.state.elsewhere():
        rows = {"": Row(GLOBAL)} | {f"{found.host}/": Row(found.key) for found in state.keys("host")}
        state.fill([*rows.values()])
        for whose, row in rows.items():
            for period, tally in row.get(spend.POLICIES["global"].name, spend.State).tallies.items():
                spent[whose + period] += tally.spent
    return dict(spent)
