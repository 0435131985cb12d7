"""The queries that act on the daemon."""

from typing import Annotated, Any

import structlog
from msgspec import Meta, Struct

from policies.facts import DAY_MS, AdviceKind
from policies.guards import slow
from sidecar.daemon.service import Service
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.protocol import wire
from sidecar.store.facts import LASTS_MS, AdviceAnswer, Verb, read_facts, save_answer
from sidecar.store.pause import Pause
from sidecar.store.states import ENGINE, GLOBAL

MAX_NOTE_CHARS = 2000

log = structlog.get_logger()


class Nothing(Struct):
    pass


class PauseArgs(Struct):
    for_ms: Annotated[int, Meta(ge=1, le=366 * DAY_MS)] | None = None


class ForgetArgs(Struct):
    project: wire.Directory | None = None


class AdviseArgs(Struct):
    kind: AdviceKind
    decision: Verb
    note: Annotated[str, Meta(max_length=MAX_NOTE_CHARS)] = ""
    session: wire.Name = ""
    turn: wire.Count = 0


def is_operator(service: Service, host: str) -> bool:
    """Whoever has the daemon's own login. On one machine that is everybody."""
    return host == service.settings.broker.username


async def ping(service: Service, host: str, args: Nothing) -> dict[str, Any]:
    return {
        "status": service.status,
        "store_fault": service.intake.store_fault,
        "settings_error": service.settings_error,
    }


async def pause(service: Service, host: str, args: PauseArgs) -> wire.Status:
    return await _set_pause(service, host, Pause(True, now_ms() + args.for_ms if args.for_ms else None))


async def resume(service: Service, host: str, args: Nothing) -> wire.Status:
    return await _set_pause(service, host, Pause())


async def _set_pause(service: Service, host: str, new: Pause) -> wire.Status:
    if not is_operator(service, host):
        raise SidecarError("a pause affects every host, so it takes the daemon's own login")
    async with service.writing():
        service.engine.states.put(GLOBAL, ENGINE, new)
    service.pause = new
    service.review_status()
    return service.status


async def forget(service: Service, host: str, args: ForgetArgs) -> dict[str, int]:
    """Clears the memory of slow commands: on every host for the operator, otherwise on the asker's."""
    states, forgotten = service.engine.states, 0
    async with service.writing() as db:
        for (key,) in db.execute("SELECT key FROM state WHERE key GLOB 'project/*'").fetchall():
            _, owner, project = key.split("/", 2)
            if (owner == host or is_operator(service, host)) and args.project in (None, project):
                forgotten += len(states.row(key).get(slow.POLICY.name, slow.State).runs)
                states.put(key, slow.POLICY.name, slow.State())
    log.info("forgot", commands=forgotten)
    return {"commands": forgotten}


async def advise(service: Service, host: str, args: AdviseArgs) -> AdviceAnswer:
    now = now_ms()
    answer = AdviceAnswer(
        now, args.kind, args.decision, now + LASTS_MS[args.decision], args.session, args.turn, args.note
    )
    async with service.writing() as db:
        save_answer(db, answer)
        facts = read_facts(db, service.facts.gate)
    service.engine.translator.facts = facts
    log.info("advice", kind=args.kind, answer=args.decision, host=host, session=args.session, turn=args.turn)
    return answer
