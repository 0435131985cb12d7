"""Answers the queries that act on one session: `stop`, `allow`, `pause` and `resume`. A host reaches only its own."""

from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from policies import budget, night, spend
from policies.events import Grant
from policies.units import to_nano
from sidecar.daemon.queries.control import PauseArgs, is_operator, may_see, pause_all
from sidecar.daemon.queries.present import SPEND, reached_caps, reached_quota
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import cancel_halted, running_sessions
from sidecar.days import now_ms
from sidecar.engine import control
from sidecar.engine.core import Judgement
from sidecar.engine.sessions import LATE, Session
from sidecar.errors import SidecarError
from sidecar.protocol import wire
from sidecar.store.keys import ENGINE, state_key
from sidecar.store.pause import Pause

STOPPED = "Stopped by a person, with `sidecar stop`. Send a new message to go on."
DEFAULT_USD = 1
"""What a grant with no amounts gives, where no cap on a prompt says what one prompt may cost."""
ID_PREFIX = "session-"
NAMED = 5

Amount = Annotated[int, Meta(ge=0, le=10**9)]


class StopArgs(Struct):
    session: wire.Name = ""
    all: bool = False


class AllowArgs(Struct):
    session: wire.Name
    files: Amount = 0
    mutations: Amount = 0
    usd: Annotated[float, Meta(ge=0, le=1e6)] = 0
    ended: bool = False
    """The asker knows that the turn is over, though the daemon may not have heard so yet."""
    or_next: bool = False
    """With nothing running, it is for the person's next message. Without this, the asker restarts the turn itself."""
    own_prompt: bool = False
    """It is for the session's latest prompt, even if only subagents of another prompt are running."""
    repeated: bool = False
    """The asker has made this grant already, so nothing is added. The answer still says what holds the prompt."""


class ResumeArgs(Struct):
    session: wire.Name = ""


async def stop(runtime: Runtime, host: str, args: StopArgs) -> dict[str, Any]:
    named = None if args.all else await _find(runtime, host, args.session)
    judgement, now = Judgement(), now_ms()
    async with runtime.lock:
        running = [session for session in await running_sessions(runtime) if may_see(runtime, host, session.host)]
        if named:
            tree = (await runtime.engine.session(*named)).row("tree")
            running = [session for session in running if session.row("tree") is tree]
        roots = {session.row("tree").key: session for session in sorted(running, key=lambda s: not s.state.parent)}
        for session in roots.values():
            await control.stop(runtime.engine, session, STOPPED, now, judgement)
        await runtime.commit(judgement)
        cancel_halted(runtime, running)
    return {
        "sessions": [session.state.root or session.id for session in roots.values()],
        "subagents": sum(session.state.parent is not None for session in running),
        "at_next_question": sum("cancel" not in session.profile.origin.abilities for session in running),
    }


async def allow(runtime: Runtime, host: str, args: AllowArgs) -> dict[str, Any]:
    named, judgement, now = await _find(runtime, host, args.session), Judgement(), now_ms()
    async with runtime.lock:
        session = await runtime.engine.session(*named)
        tree = [other for other in await running_sessions(runtime) if other.row("tree") is session.row("tree")]
        tree = [] if args.ended else tree
        # `status` names a prompt by its root, which may be idle by now, and even have left that prompt.
        if tree and all(other.state.prompt != session.state.prompt for other in tree) and not args.own_prompt:
            session = max(tree, key=lambda other: other.state.prompt)
        members = [session, *(s for s in tree if s.state.prompt == session.state.prompt and s.id != session.id)]
        for cap in spend.CAPS:
            session.row(cap.scope)
        await runtime.store.load()
        ahead = args.or_next and not tree
        renewed = {cap.key for cap in spend.CAPS if ahead and cap.scope == "prompt"}
        met = reached_caps(session, now)
        reached = [cap.cap for cap in met if cap.cap not in renewed]
        more = _grant(args, session, at_cap=bool(met), shared=is_operator(runtime, host))
        shared = {cap.key for cap in spend.CAPS if cap.shared}
        held_by = [cap for cap in reached if not (more.shared_money if cap in shared else more.money)]
        text = f"Granted {'the next' if ahead else 'this'} prompt {control.spelled(more)} more."
        at_quota = reached_quota(session, now) if ahead or not session.context().grant.quota else ""
        if at_quota and not (args.files or args.mutations or args.usd):
            more, text, at_quota = replace(more, quota=1), f"{text} The quota is lifted for it.", ""
        if not args.repeated:
            await control.grant(runtime.engine, members, more, text, now, judgement, ahead=ahead)
        facts, tonight = runtime.facts.current, session.row("global").get(night.POLICY.name, night.State)
        used_up = [use for use in night.uses(tonight, facts) if use.share >= 1 and facts.night.runs_at(now)]
        await runtime.commit(judgement)
        wake_held(runtime, members)
    if beyond_reach := [cap for cap in held_by if cap in shared and not is_operator(runtime, host)]:
        text += f" It is still at {' and '.join(beyond_reach)}, which only the daemon's own login can grant past."
    elif held_by:
        text += f" It is still at {' and '.join(held_by)}; grant money with --usd."
    if at_quota:
        text += f" It is still at {at_quota}; `sidecar allow` with no amount lifts that."
        held_by.append(at_quota)
    if used_up:
        text += f" It is still at the night's total, which `sidecar night {used_up[0].flag}` raises."
        held_by.append(night.POLICY.name)
    return {"text": text, "session": session.id, "held_by": held_by, "running": bool(tree)}


async def pause(runtime: Runtime, host: str, args: PauseArgs) -> wire.Status:
    new = Pause(True, now_ms() + args.for_ms if args.for_ms else None, args.keep_caps)
    return await _set_pause(runtime, host, args.session, new)


async def resume(runtime: Runtime, host: str, args: ResumeArgs) -> wire.Status:
    return await _set_pause(runtime, host, args.session, Pause())


def wake_held(runtime: Runtime, sessions: list[Session]) -> None:
    for session in sessions:
        if (session.state.waiting == "held" or session.state.asking) and session.state.bridge:
            runtime.give_order(session.state.bridge, wire.Order("wake", session.id, session.state.turn))


async def _set_pause(runtime: Runtime, host: str, name: str, new: Pause) -> wire.Status:
    if not is_operator(runtime, host):
        raise SidecarError("a pause lifts the daemon's rules, so it takes the daemon's own login")
    if not name:
        return await pause_all(runtime, new)
    named = await _find(runtime, host, name)
    async with runtime.lock:
        session = await runtime.engine.session(*named)
        control.pause(session, new, now_ms(), judgement := Judgement())
        await runtime.store.allot_ids(judgement.changes.decisions)
        await runtime.commit(judgement)
    return runtime.status.current


def _grant(args: AllowArgs, session: Session, *, at_cap: bool, shared: bool) -> Grant:
    settings = session.profile.rules.settings
    if args.files or args.mutations or args.usd:
        files, mutations, size, usd = args.files, args.mutations, 0, args.usd
    else:
        limits, caps = settings.table(budget.POLICY), settings.table(SPEND)
        files, mutations, size = limits.max_files, limits.max_mutations, limits.max_bytes
        # Money is given only where it is what the prompt lacks.
        usd = (caps.max_usd_per_prompt or DEFAULT_USD) if at_cap else 0
    money = to_nano(Decimal(str(usd)))
    return Grant(files, mutations, size, money, money if shared else 0)


async def _find(runtime: Runtime, host: str, given: str) -> tuple[str, str]:
    """Returns the host and id of the session with that id, or else of the only one that starts so."""
    if not given:
        raise SidecarError("name a session; `sidecar status` lists the running ones")
    async with runtime.lock:
        if ENGINE in (row := await runtime.store.row(state_key("session", host, given))).values:
            return host, given
        runtime.store.cache.evictable.add(row.key)
    starts = (given, ID_PREFIX + given)
    found = [
        (key.host, key.name)
        for key in await runtime.store.read(lambda store: store.state.keys("session"))
        if key.name.startswith(starts) and not key.name.startswith(LATE) and may_see(runtime, host, key.host)
    ]
    found = [each for each in found if each[1] in starts] or found
    if not found:
        raise SidecarError(f"there is no session {given!r} here; `sidecar status` lists the running ones")
    if len(found) > 1:
        names = ", ".join(name for _, name in found[:NAMED]) + (" and more" if found[NAMED:] else "")
        raise SidecarError(f"{given!r} fits several sessions: {names}")
    return found[0]
