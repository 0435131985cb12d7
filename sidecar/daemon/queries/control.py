"""Answers the queries about the daemon as a whole: `ping`, `forget`, `advise`, and a pause for everyone."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct

from policies.facts import DAY_MS, AdviceKind
from policies.guards import slow
from policies.units import counted
from sidecar.daemon import log_output
from sidecar.daemon.refusals import held_edits
from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms
from sidecar.logs import log
from sidecar.protocol import wire
from sidecar.protocol.live import Trouble
from sidecar.store.advice import LASTS_MS, AdviceAnswer, Verb
from sidecar.store.long_names import indexed
from sidecar.store.pause import Pause

MAX_NOTE_CHARS = 2000


class Nothing(Struct):
    pass


class PauseArgs(Struct):
    for_ms: Annotated[int, Meta(ge=1, le=366 * DAY_MS)] | None = None
    keep_caps: bool = False
    session: wire.Name = ""


class ForgetArgs(Struct):
    project: wire.Directory | None = None


class AdviseArgs(Struct):
    kind: AdviceKind
    decision: Verb
    note: Annotated[str, Meta(max_length=MAX_NOTE_CHARS)] = ""
    session: wire.Name = ""
    turn: wire.Count = 0


def is_operator(runtime: Runtime, host: str) -> bool:
    """Returns whether the host has the daemon's own login. On one machine every client has."""
    return host == runtime.settings.broker.username


def may_see(runtime: Runtime, asker: str, host: str) -> bool:
    return asker == host or is_operator(runtime, asker)


async def ping(runtime: Runtime, host: str, args: Nothing) -> dict[str, Any]:
    return {
        "status": runtime.status.current,
        "store_fault": runtime.intake.store_fault,
        "settings_error": runtime.engine.settings_error_for(host),
        "troubles": [*runtime.troubles.values(), *_troubles(runtime, host)],
    }


def _troubles(runtime: Runtime, asker: str) -> Iterator[Trouble]:
    for policy, cause in runtime.engine.suspended().items():
        remedy = "The other policies guard. Mend it, or take it out of `plugins`; the daemon's log has more."
        yield Trouble("policy", "fail", f"the policy {policy} is set aside: {cause}", remedy)
    if dropped := log_output.dropped_lines():
        remedy = "See that its standard output is read, or that its disk has room. A restart clears this."
        yield Trouble("log", "warn", f"{counted(dropped, 'line')} of the daemon's log could not be written", remedy)
    if is_operator(runtime, asker):
        yield from held_edits(runtime.settings)
    clocks = runtime.intake.clocks
    for host in clocks.hosts:
        if may_see(runtime, asker, host):
            yield Trouble("clock", "warn", clocks.describe(host), "Set it right. Until then the daemon's is used.")
    unpriced = {model for host, model in runtime.engine.translator.unpriced if may_see(runtime, asker, host)}
    if unpriced:
        estimated = runtime.settings.estimates_unpriced()
        effect = "what it costs is estimated" if estimated else "no spend cap counts what it costs"
        detail = f"no price is known for {', '.join(sorted(unpriced))}, so {effect}"
        remedy = 'Add it under [prices.models], or refuse such models with [spend] unpriced = "stop".'
        yield Trouble("prices", "warn", detail, remedy)


async def pause_all(runtime: Runtime, new: Pause) -> wire.Status:
    async with runtime.lock:
        await runtime.status.set_pause(new)
    return runtime.status.current


async def forget(runtime: Runtime, host: str, args: ForgetArgs) -> dict[str, int]:
    """Clears the memory of slow commands: on every host for the operator, otherwise on the asker's."""
    store, forgotten = runtime.store, 0
    async with runtime.lock:
        for key, owner, project in await store.run(lambda: store.state.keys("project")):
            if may_see(runtime, host, owner) and (args.project is None or indexed(args.project) == project):
                row = await store.row(key)
                forgotten += len(row.get(slow.POLICY.name, slow.State).runs)
                store.cache.put(row, slow.POLICY.name, slow.State())
        await store.write(lambda: None)
    log.info("forgot", commands=forgotten)
    return {"commands": forgotten}


async def advise(runtime: Runtime, host: str, args: AdviseArgs) -> AdviceAnswer:
    now = now_ms()
    answer = AdviceAnswer(
        now, args.kind, args.decision, now + LASTS_MS[args.decision], args.session, args.turn, args.note
    )
    async with runtime.lock:
        await runtime.store.write(lambda: runtime.store.advice.save(answer))
        await runtime.facts.adopt(runtime.facts.current.gate)
    log.info("advice", kind=args.kind, answer=args.decision, host=host, session=args.session, turn=args.turn)
    return answer
