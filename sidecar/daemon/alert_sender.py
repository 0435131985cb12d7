"""Sends stored alerts to their receivers. Each receiver has its own task, so one that hangs delays no other."""

import asyncio
from contextlib import suppress
from time import monotonic

from policies import watch
from policies.facts import DAY_MS
from sidecar.daemon.runtime import Runtime, Trouble
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.logs import log
from sidecar.receivers import Receiver, by_target, receivers_for
from sidecar.reports.alert_text import compose
from sidecar.store import StoreError

PAGE = 20
FIRST_RETRY_S = 1.0
LAST_RETRY_S = 60.0
LOOK_S = 30.0
KEPT_MS = 7 * DAY_MS
"""An alert that a receiver has not taken by then is given up."""


class AlertSender:
    """Keeps one sending task running for each receiver in the settings."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._marks: list[str] = []

    async def keep_delivering(self) -> None:
        runtime = self._runtime
        try:
            while True:
                runtime.alerts_due.clear()
                with suppress(StoreError):  # the next frame reports it
                    await self._dispatch()
                with suppress(TimeoutError):
                    await asyncio.wait_for(runtime.alerts_due.wait(), LOOK_S)
        finally:
            for task in self._tasks.values():
                task.cancel()

    async def _dispatch(self) -> None:
        """Starts a task for each receiver that has none, and ends those of receivers that are no longer set."""
        runtime, store = self._runtime, self._runtime.store
        try:
            receivers = receivers_for(runtime.settings.table(watch.POLICY), runtime.paths)
        except SidecarError as error:
            runtime.troubles["notify"] = Trouble("notify", "fail", str(error), "Mend it; alerts wait until then.")
            return
        runtime.troubles.pop("notify", None)
        async with runtime.lock:
            waiting = await store.run(store.alerts.count)
        if waiting and receivers:
            receivers = await asyncio.to_thread(by_target, receivers)
        elif not waiting and any(not task.done() for task in self._tasks.values()):
            return  # they end by themselves, with nothing to send
        self._marks = [receiver.mark for receiver in receivers]
        for mark in self._tasks.keys() - set(self._marks):
            self._tasks.pop(mark).cancel()
            runtime.troubles.pop(f"notify/{mark}", None)
        if not waiting:
            return
        async with runtime.lock:
            await store.write(lambda: store.alerts.clear(self._marks, now_ms() - KEPT_MS))
        for receiver in receivers:
            if receiver.mark not in self._tasks or self._tasks[receiver.mark].done():
                self._tasks[receiver.mark] = asyncio.create_task(self._serve(receiver))

    async def _serve(self, receiver: Receiver) -> None:
        """Sends one receiver its alerts, retrying after failures, until none is waiting."""
        runtime, pause, trouble = self._runtime, FIRST_RETRY_S, f"notify/{receiver.mark}"
        while True:
            began = monotonic()
            with suppress(StoreError):
                if (cause := await self._deliver_waiting(receiver)) is None:
                    runtime.troubles.pop(trouble, None)
                    return
                if trouble not in runtime.troubles:
                    log.warning("alert_failed", receiver=receiver.name, cause=cause)
                detail = f"alerts are waiting for {receiver.name}: {cause}"
                runtime.troubles[trouble] = Trouble("notify", "warn", detail, "`sidecar notify --test` tries it.")
            await asyncio.sleep(pause - (monotonic() - began))
            pause = min(2 * pause, LAST_RETRY_S)

    async def _deliver_waiting(self, receiver: Receiver) -> str | None:
        """Sends the waiting alerts in order. Stops at the first that fails, and returns the cause."""
        runtime, store = self._runtime, self._runtime.store
        while True:
            async with runtime.lock:
                waiting = await store.run(lambda: store.alerts.waiting_for(receiver.mark, PAGE))
            if not waiting:
                return None
            for alert in waiting:
                if cause := await receiver.send(*compose(alert, runtime.settings)):
                    return cause
                await self._note_delivery(alert.id, receiver)
                log.info("alert_sent", decision=alert.id, topic=alert.topic, receiver=receiver.name)

    async def _note_delivery(self, alert: int, receiver: Receiver) -> None:
        store = self._runtime.store

        def note() -> None:
            store.alerts.note_delivery(alert, receiver.mark)
            store.alerts.clear(self._marks, 0)

        async with self._runtime.lock:
            await store.write(note)
