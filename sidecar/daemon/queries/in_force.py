"""Answers the queries `in_force` and `config`: the guards, advice, waits and settings that apply to a session now."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from policies import meter, spend
from policies.guards import step_gate
from sidecar.daemon.queries.control import is_operator, may_see
from sidecar.daemon.queries.group_decisions import describe
from sidecar.daemon.queries.present import reached_caps
from sidecar.daemon.queries.steering import DEFAULT_USD
from sidecar.daemon.runtime import Runtime
from sidecar.days import iso, now_ms
from sidecar.engine.sessions import Session
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.protocol import wire
from sidecar.settings import Settings
from sidecar.settings.overrides import HarnessName
from sidecar.settings.view import View, view_of
from sidecar.store import Store

MAX_WAITS = 8


class InForceArgs(msgspec.Struct):
    session: wire.Name = ""
    """Its project may have settings of its own, and it may be paused alone."""


async def in_force(runtime: Runtime, host: str, args: InForceArgs) -> dict[str, Any]:
    now = now_ms()
    async with runtime.lock:
        session = await runtime.engine.session(host, args.session)
        members = await _running_under(runtime, session)
        waiting = [(each.id, each.state.turn) for each in members if each.state.waiting in ("held", "resuming")]
        prompts = sorted({member.state.prompt for member in members})
        for cap in spend.CAPS:
            session.row(cap.scope)
        await runtime.store.load()
        reached = reached_caps(session, now)
        if not session.state.running:
            session.release()
        settings, pause = session.profile.rules.settings, session.pause
    if pause and not pause.holds(now):  # the session's own clock stands still between its turns
        pause = runtime.engine.around.pause

    def read(store: Store) -> dict[str, Any]:
        waits = [store.views.latest_wait(host, name, turn) for name, turn in waiting[:MAX_WAITS]]
        return {
            "advice": _advice(store, host, now, sees_all=is_operator(runtime, host)),
            "waits": [describe(wait) | {"session": wait.session} for wait in waits if wait],
        }

    return await runtime.store.read(read) | {
        "gate": _gate(runtime, settings, now),
        "tightens": _kinds_that_tighten(settings),
        "metering": settings.table(meter.POLICY).enabled,
        "observing": settings.mode == "observe",
        "denies": settings.bridge.on_failure == "deny",
        "pause": pause and {"until": pause.until, "keepCaps": pause.keep_caps, "own": pause is session.tree.pause},
        "grantUsd": settings.table(spend.POLICIES["prompt"]).max_usd_per_prompt or DEFAULT_USD,
        "reached": reached,
        "runningPrompts": prompts,
        "inJob": bool(session.state.job),
        "settingsError": runtime.engine.settings_error_for(host),
        "overridden": sorted(settings.overridden),
        "remote": not is_operator(runtime, host),
    }


async def _running_under(runtime: Runtime, session: Session) -> list[Session]:
    """Returns the session and its subagents, where they have a running turn."""
    running = await runtime.store.run(runtime.store.running.all)
    own = [await runtime.engine.session(host, name) for host, name, _ in running if host == session.host]
    return [s for s in own if session.id in (s.id, s.state.root)]


def _gate(runtime: Runtime, settings: Settings, now: int) -> dict[str, Any]:
    guards, gate = settings.table(step_gate.POLICY), runtime.facts.current.gate_at(now)
    action = "off" if not guards.enabled else "deny" if gate.source == "advice" else guards.step_action
    return msgspec.structs.asdict(gate) | {"action": action}


def _kinds_that_tighten(settings: Settings) -> list[str]:
    """Returns the advice which, once accepted, has a call denied or warned of under these settings."""
    guards = settings.table(step_gate.POLICY)
    if not guards.enabled or settings.mode == "observe":
        return []
    actions = {"retry": guards.retry_action, "tool": guards.slow_action, "model": "deny"}
    return [kind for kind, action in actions.items() if action != "off"]


def _advice(store: Store, host: str, now: int, *, sees_all: bool) -> list[dict[str, Any]]:
    listed = []
    for answer in store.advice.latest():
        if answer.until > now and answer.decision != "undo":
            fields: dict[str, Any] = {"kind": answer.kind, "decision": answer.decision, "until": iso(answer.until)}
            # An answer binds every host, but where it was given and why is its own host's business.
            if sees_all or store.turns.has_session(host, answer.session):
                fields |= {"session": answer.session, "turn": answer.turn, "note": answer.note}
            listed.append(fields)
    return listed


class ConfigArgs(msgspec.Struct):
    host: Annotated[str, Meta(max_length=64)] = ""
    harness: HarnessName = "dsh"
    project: wire.Directory = ""


async def config(runtime: Runtime, host: str, args: ConfigArgs) -> View:
    about = args.host or host
    if not may_see(runtime, host, about):
        raise SidecarError("another host's settings take the daemon's own login")
    view = view_of(runtime.settings, about, TRAITS[args.harness], args.project, operator=is_operator(runtime, host))
    return replace(view, file_refused=bool(runtime.engine.settings_error))
