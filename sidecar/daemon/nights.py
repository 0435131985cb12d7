"""Stores a night, ends it at its time with the summary as an alert, and keeps the machine awake meanwhile.

Nothing is scheduled. Each pass compares the stored night with the wall clock, so it carries over a restart or a sleep.
"""

import asyncio
from contextlib import suppress
from time import monotonic

from msgspec.structs import replace

from policies import night as policy
from policies import watch
from policies.facts import Night
from sidecar.daemon.own_alerts import own_decision, raising
from sidecar.daemon.runtime import Runtime, Trouble
from sidecar.days import iso, now_ms
from sidecar.engine.core import Judgement
from sidecar.errors import SidecarError
from sidecar.logs import log
from sidecar.protocol.recap import NightNow
from sidecar.reports.alert_text import NIGHT as TOPIC
from sidecar.reports.night import night_now
from sidecar.reports.recap import read_nights_recap, without_undone
from sidecar.reports.recap_text import night_alert
from sidecar.store.alerts import PendingAlert
from sidecar.store.keys import GLOBAL
from sidecar.store.night import NIGHT

PASS_S = 1.0
LINGER_MS = 600_000
"""The machine stays awake this long with no agent at work, as between the jobs of a script."""
RETRY_S = 60
AWAKE = "night/awake"
STAY_AWAKE = "Switch off sleep in the system's power settings for tonight."


async def keep_nights(runtime: Runtime) -> None:
    worked_at, retry_at = now_ms(), 0.0
    try:
        while True:
            await asyncio.sleep(PASS_S)
            with suppress(SidecarError):  # the next frame reports a fault of the store
                async with runtime.night_lock:
                    await end_if_due(runtime)
                    night = runtime.facts.current.night
                    if night.runs_at(now_ms()) and await _agents_work(runtime):
                        worked_at = now_ms()
                    if not night.runs_at(now_ms()) or now_ms() - max(worked_at, night.since) > LINGER_MS:
                        await runtime.awake.release()
                        runtime.troubles.pop(AWAKE, None)
                    elif monotonic() >= retry_at and await stay_awake(runtime):
                        retry_at = monotonic() + RETRY_S
    finally:
        await runtime.awake.release()


async def _agents_work(runtime: Runtime) -> bool:
    """Whether any turn runs or waits. A team's hosts count too, since they need the daemon."""
    async with runtime.lock:
        return bool(await runtime.store.run(runtime.store.running.all))


async def stay_awake(runtime: Runtime) -> str:
    """Keeps the machine awake. Returns why it cannot, which `status` and `doctor` then show too."""
    if not (fault := await runtime.awake.hold()):
        runtime.troubles.pop(AWAKE, None)
    elif AWAKE not in runtime.troubles:
        log.warning("cannot_stay_awake", cause=fault)
        runtime.troubles[AWAKE] = Trouble("awake", "warn", f"the machine cannot be kept awake: {fault}", STAY_AWAKE)
    return fault


async def latest_night(runtime: Runtime) -> NightNow | None:
    """Returns the latest night's figures. Call it with the runtime's lock held."""
    facts, row = runtime.facts.current, await runtime.store.row(GLOBAL)
    logged = facts.spent_in_logs.get(facts.night.log_key, 0)
    return night_now(facts.night, row.get(policy.POLICY.name, policy.State), logged, now_ms())


async def put_in_force(runtime: Runtime, night: Night) -> None:
    """Starts or changes a night. Like the next function, it needs `night_lock`."""
    await _commit(runtime, night, Judgement())
    await runtime.facts.refresh_logged_spend()
    log.info("night", until=iso(night.until), usd=night.money / 10**9, week_percent=night.week_percent)


async def end_if_due(runtime: Runtime) -> None:
    """Marks a night whose time has come as ended, in one commit with its alert."""
    night, settings, now = runtime.facts.current.night, runtime.settings, now_ms()
    if night.ended or not night.since or now < night.until:
        return
    recap = await runtime.store.read(lambda store: read_nights_recap(store, settings.zone(), now))
    recap.needs = await asyncio.to_thread(without_undone, recap.needs, runtime.paths.data, settings.checkpoints)
    title, text, more = night_alert(recap)
    decision = own_decision(policy.POLICY.name, "alert", text, settings.broker.username)
    judgement = raising(PendingAlert(decision, TOPIC, more, title))
    if not settings.table(watch.POLICY).sends:
        judgement.changes.alerts.clear()
    await _commit(runtime, replace(night, ended=True), judgement)
    log.info("night_ended", prompts=recap.total.prompts, needs=len(recap.needs))


async def _commit(runtime: Runtime, night: Night, judgement: Judgement) -> None:
    store, around = runtime.store, runtime.engine.around
    async with runtime.lock:
        await store.allot_ids(judgement.changes.decisions)
        store.cache.put(await store.row(GLOBAL), NIGHT, night)
        await runtime.commit(judgement)
        around.facts = replace(around.facts, night=night)
