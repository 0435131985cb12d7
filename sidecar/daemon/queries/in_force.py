"""What holds right now: the step gate, and the answers to advice that have not lapsed."""

from typing import Any

import msgspec

from policies import meter
from policies.guards import step_gate
from sidecar.daemon.queries.control import Nothing, is_operator
from sidecar.daemon.runtime import Runtime
from sidecar.days import iso, now_ms
from sidecar.store import Store


async def in_force(runtime: Runtime, host: str, args: Nothing) -> dict[str, Any]:
    return await runtime.store.read(lambda store: _read(store, runtime, host))


def _read(store: Store, runtime: Runtime, host: str) -> dict[str, Any]:
    now, guards = now_ms(), runtime.settings.table(step_gate.POLICY)
    gate = runtime.facts.current.gate_at(now)
    action = "off" if not guards.enabled else "deny" if gate.source == "advice" else guards.step_action
    advice = []
    for answer in store.advice.latest():
        if answer.until > now and answer.decision != "undo":
            shared = {"kind": answer.kind, "decision": answer.decision, "until": iso(answer.until)}
            # An answer binds every host, but where it was given and why is its own host's business.
            own = is_operator(runtime, host) or store.turns.has_session(host, answer.session)
            advice.append(
                shared | {"session": answer.session, "turn": answer.turn, "note": answer.note} if own else shared
            )
    return {
        "gate": msgspec.structs.asdict(gate) | {"action": action},
        "advice": advice,
        "metering": runtime.settings.table(meter.POLICY).enabled,
    }
