"""Lets a turn go on in a harness whose hooks can neither retry a request nor hold one for long.

Such a harness ends its turn at a provider's fault or a cut-off, and is made to end it at a hold. To the daemon the turn
runs on, and waits. When the wait is over, the harness is asked to start a turn, or `sidecar exec` runs it again. The
wait is saved with the thread and ends by the wall clock. Any turn that somebody else starts ends it.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable

from sidecar.days import now_ms, steady_ms
from sidecar.host.gateway.adapter import Adapter, Rerun
from sidecar.host.gateway.command_hooks.saved import Restart
from sidecar.host.gateway.command_hooks.stopping import Stopper
from sidecar.host.gateway.command_hooks.thread import Thread, for_person
from sidecar.host.gateway.command_hooks.threads import Threads, report_running
from sidecar.protocol import wire

ANSWER_S = 5
START_MS = 120_000
"""A turn that has not begun this long after it was asked for never will."""
STALE_MS = 600_000
"""An ending that the daemon hears of this late is left as it is, since nobody expects the work to go on by then."""
LOOK_MS = 5000
"""How often a wait checks that the session is still open."""
AWAY_MS = 60_000
"""How long past its time a job waits for a daemon that is away."""
AFTER_A_FAULT = "The last request failed, and the fault has passed. Continue the task."
AFTER_A_HOLD = (
    "dsh-sidecar paused the last turn at a limit, which has now passed. Your last call did not run. Continue."
)

Ask = Callable[[Thread, wire.Question], Awaitable[wire.Command | None]]
"""Returns the daemon's verdict, or None if it gives none."""


class Restarter:
    def __init__(self, adapter: Adapter, threads: Threads, stopper: Stopper, ask: Ask) -> None:
        self._adapter, self._threads, self._stopper, self._ask = adapter, threads, stopper, ask
        self._looked_at: dict[str, int] = {}
        self._next_run: asyncio.Future[Rerun] | None = None

    async def can_restart(self, thread: Thread) -> bool:
        if thread.saved.parent or thread.forgets_prompt or not thread.saved.transcript:
            return False
        program = self._stopper.program_of(thread)
        return thread is self._job_thread() or bool(program and await _in_time(thread.can_restart(program)))

    async def pause(self, thread: Thread, hold: wire.Command) -> bool:
        """Has a held turn ended, to be started again once the hold is over. Returns False if that cannot be done."""
        saved, turn_id = thread.saved, thread.saved.running
        if not saved.restart and not thread.unpausable and await self.can_restart(thread) and saved.running == turn_id:
            saved.restart = Restart(turn_id, "aborted", now_ms(), verdict=hold, held=True)
            thread.save()
            self._adapter.busy.set()
        return bool(saved.restart)

    async def advance(self) -> None:
        """Takes the next step for each thread that waits."""
        for thread in list(self._threads.by_id.values()):
            if restart := thread.saved.restart:
                await (self._interrupt if thread.saved.running else self._advance)(thread, restart)

    async def next_run(self, signalled: asyncio.Future[int]) -> Rerun | None:
        """Waits until the job's harness, which has exited, is to be run again. None if it is not, or at a signal."""
        if not await self._adapter.catch_up() or not (thread := self._job_thread()):
            return None
        await thread.read_on()
        self._next_run = due = asyncio.get_running_loop().create_future()
        self._adapter.busy.set()
        heard_at = now_ms()
        try:
            while (restart := thread.saved.restart) and not (restart.launched or signalled.done()):
                heard_at = heard_at if self._adapter.link.fault else now_ms()
                if now_ms() > max(heard_at, restart.due) + AWAY_MS:
                    break
                await asyncio.wait([due, signalled], timeout=0.2, return_when=asyncio.FIRST_COMPLETED)
            return due.result() if due.done() else None
        finally:
            self._next_run = None
            if not due.done():
                thread.end_restart()

    def _job_thread(self) -> Thread | None:
        """Returns the thread that a job can run again. A later one belongs to a harness that its agent has started."""
        roots = (thread for thread in self._threads.by_id.values() if not thread.saved.parent)
        return next(roots, None) if self._adapter.tell_job else None

    async def _interrupt(self, thread: Thread, restart: Restart) -> None:
        if restart.interrupted:
            return
        restart.interrupted, program = True, self._stopper.program_of(thread)
        if not (program and await _in_time(thread.interrupt(program))) and thread.saved.running == restart.turn_id:
            thread.saved.restart, thread.unpausable = None, True
        thread.save()

    async def _advance(self, thread: Thread, restart: Restart) -> None:
        if restart.launched and not thread.stop and now_ms() - restart.launched < START_MS:
            return
        is_stale = not restart.verdict and now_ms() - restart.at > STALE_MS
        if thread.stop or restart.launched or is_stale or not await self._is_open(thread, restart):
            goes_on = False
        elif not restart.verdict:
            goes_on = await self._ask_about_ending(thread, restart)
        else:
            goes_on = now_ms() < restart.due or await self._launch(thread, restart)
        if not goes_on and thread.saved.restart is restart:
            self._looked_at.pop(thread.saved.id, None)
            thread.end_restart()

    async def _is_open(self, thread: Thread, restart: Restart) -> bool:
        if restart.verdict and steady_ms() - self._looked_at.get(thread.saved.id, -LOOK_MS) < LOOK_MS:
            return True
        self._looked_at[thread.saved.id] = steady_ms()
        if restart.verdict:
            report_running(thread)
        return await self.can_restart(thread)

    async def _ask_about_ending(self, thread: Thread, restart: Restart) -> bool:
        question: wire.Question = wire.CutOff(**thread.stamp(), id=0)
        if restart.reason == "error":
            failure = restart.failure
            left = min(2**40, max(1, failure.retry_at - now_ms())) if failure.retry_at else 0
            question = wire.ModelError(
                **thread.stamp(), id=0, code=failure.code, status=failure.status, retry_after_ms=left
            )
        if thread.saved.restart is not restart or not (verdict := await self._ask(thread, question)):
            return True
        if thread.saved.restart is not restart:
            thread.applied(verdict, "cancelled")
        elif verdict.command == "stop":
            self._stop(thread, verdict)
        elif verdict.command in ("retry", "followup"):
            restart.verdict, restart.due = verdict, now_ms() + verdict.delay_ms
            thread.save()
            if verdict.command == "retry":
                self._tell(thread, verdict.text)
        return bool(restart.verdict)

    async def _launch(self, thread: Thread, restart: Restart) -> bool:
        """Starts the next turn, unless its first step would be held. No hook may fire before that step."""
        is_job = thread is self._job_thread()
        if (is_job and not self._next_run) or not (verdict := await self._ask(thread, thread.step())):
            return True
        if not await thread.read_on():
            return True
        if thread.saved.restart is not restart or thread.stop:
            return False
        if verdict.command == "stop":
            self._stop(thread, verdict)
            return False
        if verdict.command == "hold":
            if not restart.held:
                thread.applied(verdict)
                self._tell(thread, verdict.text)
            restart.held, restart.due = True, now_ms() + verdict.delay_ms
            return True
        assert restart.verdict
        text = {"max-tokens": restart.verdict.text, "aborted": AFTER_A_HOLD}.get(restart.reason, AFTER_A_FAULT * is_job)
        text, thread.next_prompt = thread.next_prompt or text, ""
        restart.launched, restart.has_prompt = now_ms(), bool(text)
        thread.save()
        if is_job:
            # The next run logs its turn before a hook names its process. Under the last run's, it would seem dead.
            thread.saved.pid = os.getpid()
            if self._next_run:
                self._next_run.set_result(Rerun(thread.saved.id, text))
            return bool(self._next_run)
        program = self._stopper.program_of(thread)
        return bool(program and await _in_time(thread.restart(program, text)))

    def _stop(self, thread: Thread, stop: wire.Command) -> None:
        thread.refuse(stop)
        self._tell(thread, for_person(stop))

    def _tell(self, thread: Thread, text: str) -> None:
        if self._adapter.tell_job and thread is self._job_thread():
            self._adapter.tell_job(text)


async def _in_time(request: Awaitable[bool]) -> bool:
    try:
        return await asyncio.wait_for(request, ANSWER_S)
    except TimeoutError:
        return False
