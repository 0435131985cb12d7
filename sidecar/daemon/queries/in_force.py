"""What holds right now: the step gate, and the answers to advice that have not lapsed."""

from typing import Any

import msgspec

from policies import meter
from policies.guards import step_gate
from sidecar.daemon.queries.control import Nothing, is_operator
from sidecar.daemon.service import Service
from sidecar.days import iso, now_ms
from sidecar.store.database import Db
from sidecar.store.facts import latest_answers


async def in_force(service: Service, host: str, args: Nothing) -> dict[str, Any]:
    return await service.read(lambda db: _read(db, service, host))


def _read(db: Db, service: Service, host: str) -> dict[str, Any]:
    now, guards = now_ms(), service.settings.table(step_gate.POLICY)
    gate = service.facts.gate_at(now)
    action = "off" if not guards.enabled else "deny" if gate.source == "advice" else guards.step_action
    advice = []
    for answer in latest_answers(db):
        if answer.until > now and answer.decision != "undo":
            shared = {"kind": answer.kind, "decision": answer.decision, "until": iso(answer.until)}
            # An answer binds every host, but where it was given and why is its own host's business.
            own = is_operator(service, host) or _has_session(db, host, answer.session)
            advice.append(
                shared | {"session": answer.session, "turn": answer.turn, "note": answer.note} if own else shared
            )
    return {
        "gate": msgspec.structs.asdict(gate) | {"action": action},
        "advice": advice,
        "metering": service.settings.table(meter.POLICY).enabled,
    }


def _has_session(db: Db, host: str, session: str) -> bool:
    return bool(db.execute("SELECT 1 FROM turns WHERE session = ? AND +host = ? LIMIT 1", (session, host)).fetchone())
