"""Answers the query `sessions` with the running prompts and their spend caps. A host sees only its own."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import get_args

from policies import budget, prompt_files, quota, spend
from policies.events import Activity, Context, Origin
from policies.units import to_usd
from sidecar.daemon.nights import latest_night
from sidecar.daemon.queries.control import Nothing, may_see
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import running_sessions
from sidecar.days import iso, now_ms
from sidecar.engine.sessions import Session
from sidecar.engine.windows import HostState
from sidecar.harnesses import TRAITS
from sidecar.protocol.live import CapNow, Present, RunningPrompt, Share, WindowNow
from sidecar.reports.windows import windows_now
from sidecar.store.keys import ENGINE, state_key

MAX_PROMPTS = 500
SPEND = spend.POLICIES["global"]
ACTIVITY_RANK = get_args(Activity)


async def sessions(runtime: Runtime, host: str, args: Nothing) -> Present:
    now, prompts = now_ms(), defaultdict(list)
    async with runtime.lock:
        for session in await running_sessions(runtime):
            if may_see(runtime, host, session.host):
                prompts[session.row("prompt").key].append(session)
        listed = sorted(prompts.values(), key=lambda members: members[0].state.prompt_at)[:MAX_PROMPTS]
        for members in listed:
            for cap in spend.CAPS:
                members[0].row(cap.scope)
        await runtime.store.load()
        caps = [cap async for cap in _shared_caps(runtime, host, now)]
        caps += [cap for members in listed for cap in caps_of(members[0], now)]
        distinct = {(cap.cap, cap.spender): cap for cap in caps}
        windows: list[WindowNow] = []
        for each in dict.fromkeys((host, *(members[0].host for members in listed))):
            row = await runtime.store.row(state_key("host", each, ""))
            windows += windows_now(each, row.get(ENGINE, HostState), runtime.settings, now)
        described, zone = [describe_prompt(members, now) for members in listed], str(runtime.engine.around.days.zone)
        night = await latest_night(runtime) if runtime.facts.current.night.runs_at(now) else None
        return Present(described, [*distinct.values()], len(prompts) - len(listed), windows, zone, night)


def reached_quota(session: Session, now: int) -> str:
    """Returns the key of the `[quota]` cap that the session is at, if any, whether or not it was granted past it."""
    window = quota.reached(session.profile.rules.settings.table(quota.POLICY), session.context(now))
    return quota.KEYS[window.kind] if window else ""


def reached_caps(session: Session, now: int) -> list[CapNow]:
    """Returns the caps that the session has reached. Call it with the lock held and the caps' rows loaded."""
    return [cap for cap in caps_of(session, now) if cap.spent_usd >= cap.limit_usd]


def describe_prompt(members: list[Session], now: int) -> RunningPrompt:
    first = members[0]
    began = first.state.prompt_at or first.state.turn_at or first.state.at
    tally = first.row("prompt").get(SPEND.name, spend.State).tally(spend.CAPS[0], "")
    return RunningPrompt(
        session=first.state.root or first.id,
        host=first.host,
        harness=first.profile.origin.harness,
        project=first.state.project,
        state=max((member.state.activity for member in members), key=ACTIVITY_RANK.index),
        started_at=iso(began),
        age_ms=max(0, now - began),
        cost_usd=to_usd(tally.spent),
        subagents=sum(member.state.parent is not None for member in members),
        budget=budget_shares(members),
        paused=first.pause is not None,
        stopping=first.halted,
        estimated=tally.estimated,
        prompt=first.state.prompt,
        changed_files=first.row("prompt").get(prompt_files.POLICY.name, prompt_files.State).count,
        asking=any(member.state.asking for member in members),
        at_quota=bool(reached_quota(first, now)) and not first.context().grant.quota,
    )


def budget_shares(members: list[Session]) -> dict[str, Share]:
    limits, grant = members[0].profile.rules.settings.table(budget.POLICY), members[0].context().grant
    if not limits.enabled or limits.action == "off":
        return {}
    states = [member.row(budget.scope(limits)).get(budget.POLICY.name, budget.POLICY.state) for member in members]
    files, mutations, size = map(max, zip(*map(budget.used, states), strict=True))
    return {
        "files": Share(files, limits.max_files + grant.files),
        "mutations": Share(mutations, limits.max_mutations + grant.mutations),
        "bytes": Share(size, limits.max_bytes + grant.size),
    }


async def _shared_caps(runtime: Runtime, host: str, now: int) -> AsyncIterator[CapNow]:
    """Yields the caps on everyone and on the asker's host, which also apply while nothing runs."""
    around = runtime.engine.around
    table = runtime.settings.resolve(host, next(iter(TRAITS.values())), "").table(SPEND)
    ctx = Context(day=around.days.of(now), facts=around.facts, origin=Origin(host))
    for cap in spend.CAPS:
        if cap.scope in ("host", "global") and table.enabled and cap.limit(table):
            row = await runtime.store.row(state_key(cap.scope, host, ""))
            yield _cap_now(cap, table, row.get(SPEND.name, spend.State), ctx)


def caps_of(session: Session, now: int) -> Iterator[CapNow]:
    table, ctx = session.profile.rules.settings.table(SPEND), session.context(now)
    for cap in spend.CAPS:
        if table.enabled and cap.limit(table) and (ctx.job or cap.scope != "job"):
            yield _cap_now(cap, table, session.row(cap.scope).get(SPEND.name, spend.State), ctx)


def _cap_now(cap: spend.Cap, table: spend.Settings, state: spend.State, ctx: Context) -> CapNow:
    spender = {"global": "", "host": ctx.origin.host, "project": ctx.project}.get(cap.scope, ctx.root)
    spent = state.tally(cap, ctx.day).spent + cap.spent_elsewhere(ctx)
    return CapNow(cap.key, spender, to_usd(spent), to_usd(cap.limit(table)), state.tally(cap, ctx.day).estimated)
