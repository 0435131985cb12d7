"""Runs the timer that sends `Tick` events to the policies, and cancels the turns that a person has stopped.

Nothing is scheduled. Each pass reads what is running from the store, so it all carries over a restart.
"""

import asyncio
from contextlib import suppress

from policies import events, watch
from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms
from sidecar.engine.core import Judgement
from sidecar.engine.sessions import Session
from sidecar.protocol import wire
from sidecar.store import StoreError

LONGEST_S = 5.0
SHORTEST_S = 0.1


async def keep_ticking(runtime: Runtime) -> None:
    while True:
        notify = runtime.settings.table(watch.POLICY)
        soonest_s = min(notify.approval_after_ms, notify.stalled_after_ms) / 1000
        await asyncio.sleep(max(SHORTEST_S, min(LONGEST_S, soonest_s / 4)))
        with suppress(StoreError):  # the next frame reports it
            async with runtime.lock:
                await _tick(runtime)


async def running_sessions(runtime: Runtime) -> list[Session]:
    """Returns the sessions that have a running turn. Call it with the lock held."""
    running = await runtime.store.run(runtime.store.running.all)
    sessions = []
    for host, name, bridge in running:
        sessions.append(session := await runtime.engine.session(host, name))
        session.state.bridge = bridge  # a store of format 1 has it only in the table
    return sessions


def cancel_halted(runtime: Runtime, sessions: list[Session]) -> None:
    """Orders bridges to cancel the stopped turns. An order may be lost, so it is repeated until the turn ends."""
    for session in sessions:
        if session.halted and (halt := session.tree.halt) and "cancel" in session.profile.origin.abilities:
            order = wire.Order("cancel", session.id, session.state.turn, halt.text, [halt.decision])
            runtime.give_order(session.state.bridge, order)


async def _tick(runtime: Runtime) -> None:
    now, sessions = now_ms(), await running_sessions(runtime)
    cancel_halted(runtime, sessions)
    latest: dict[str, int] = {}
    for session in sessions:
        tree = session.row("tree").key
        latest[tree] = max(latest.get(tree, 0), session.state.at)
    ticks = [
        (s, events.Tick(s.context(now), s.state.activity, now - s.state.at, now - latest[s.row("tree").key]))
        for s in sorted(sessions, key=lambda session: session.state.activity != "approval")
        if s.profile.rules.listeners[events.Tick]
    ]
    judgement = Judgement()
    await runtime.engine.tell(ticks, judgement)
    if runtime.store.cache.changed or judgement.changes.decisions:
        await runtime.commit(judgement)
