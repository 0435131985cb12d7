"""Runs one policy in its own supervised task. A policy that raises or overruns abstains, with its state intact."""

import asyncio
import traceback
from collections import Counter, deque
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

import msgspec

from policies.commands import Command, Commands
from policies.contract import ContractError, check_result
from policies.events import Event
from policies.policy import Policy, Table
from sidecar.engine.interrupt import Interrupter, StuckError
from sidecar.logs import log
from sidecar.settings import Settings
from sidecar.store.states import Row

TIME_LIMIT_S = 0.1
OVERRUNS = 3
FAILURES = 5
"""In a row. Then a plugin's policy is set aside, as one that keeps overrunning is."""
OVERRUN_WINDOW_S = 60
SUSPENSION_S = 300


class BoundPolicy:
    """A policy under one set of settings."""

    __slots__ = ("enabled", "events", "scope", "settings_json", "table", "worker")

    def __init__(self, worker: "Worker", settings: Settings) -> None:
        policy = worker.policy
        self.worker, self.table = worker, settings.table(policy)
        self.enabled = self.table.enabled
        self.scope, self.events = policy.scope_for(self.table), policy.events_for(self.table)
        self.settings_json = msgspec.Raw(msgspec.json.encode(settings.shown_table(policy)))

    def ignores(self, event: Event, row: Row) -> bool:
        """Tries an event that has not happened, and returns whether the policy would neither answer nor change.

        Only a built-in policy is tried: it is known to be quick, and a call's result never makes it object to a step.
        """
        policy = self.worker.policy
        if self.worker.built_in:
            with suppress(Exception):  # the real event will have it logged
                before = row.get(policy.name, policy.state)
                after, commands = policy.decide(self.table, before, event)
                return after == before and not commands
        return False


class Answer(NamedTuple):
    """One thing that a policy said to an event."""

    bound: BoundPolicy
    command: Command | None
    """None if it abstained."""


Delivery = tuple[BoundPolicy, Event, Row, list[Answer]]
"""An event on its way to a policy, with the row that holds the policy's state and the list for its answers.
A plain tuple, since one is made for each policy at each event."""


class _AbstainError(Exception):
    """The policy has no say on this event, for a reason that is already logged."""


class Worker:
    """Owns one policy's task, its inbox of events, and its count of faults."""

    def __init__(
        self,
        policy: Policy[Any, Any],
        changed: set[Row],
        faults: Counter[tuple[str, str]],
        interrupter: Interrupter | None,
    ) -> None:
        """Starts the task. A built-in policy has no `interrupter` or time limit, since its work is bounded."""
        self.policy, self.name, self.built_in = policy, policy.name, interrupter is None
        self.inbox: list[Delivery] = []
        """The engine fills it with one round at a time, which bounds it."""
        self.suspended_until = 0.0
        self.suspended_for = ""
        self._changed, self._faults, self._interrupter = changed, faults, interrupter
        self._decide = self._decide_checked if interrupter else policy.decide
        self._failures = 0
        self._overruns: deque[float] = deque(maxlen=OVERRUNS)
        self._loop = asyncio.get_running_loop()
        self._woken: asyncio.Future[None] = self._loop.create_future()
        self._start()

    def wake(self) -> None:
        """Has the task empty the inbox in the event loop's next turn. One that is only just starting misses this."""
        if not self._woken.done():
            self._woken.set_result(None)

    def stop(self) -> None:
        self._task.remove_done_callback(self._restart)
        self._task.cancel()

    def _start(self) -> None:
        self._task = self._loop.create_task(self._serve(), name=f"policy {self.name}")
        self._task.add_done_callback(self._restart)

    def _restart(self, task: asyncio.Task[None]) -> None:
        if task.cancelled() or not isinstance(task.exception(), KeyboardInterrupt):
            log.error("policy_restarted", policy=self.name)
            self._start()

    async def _serve(self) -> None:
        while True:
            self._woken = self._loop.create_future()
            await self._woken
            try:
                self._empty_inbox()
            finally:
                self.inbox.clear()  # a shell command must not linger in memory

    def _empty_inbox(self) -> None:
        name, kind, decide = self.name, self.policy.state, self._decide
        for bound, event, row, answers in self.inbox:
            try:
                before = row.values.get(name)
                if type(before) is not kind:
                    before = row.get(name, kind)
                after, commands = decide(bound.table, before, event)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # even `sys.exit()` in a policy must not end the daemon
                answers.append(Answer(bound, None))
                if not isinstance(error, _AbstainError):
                    self._report(event, "policy_failed", **_describe(error))
                    self._count_failure(error)
                continue
            if after is not before:
                row.values[name] = after
                self._changed.add(row)
            if commands and bound.enabled:
                answers.extend(Answer(bound, command) for command in commands)

    def _decide_checked(self, table: Table, before: object, event: Event, /) -> tuple[object, Commands]:
        """Runs a plugin's policy, and checks its time and its result."""
        began = monotonic()
        if began < self.suspended_until:
            raise _AbstainError
        assert self._interrupter
        with self._interrupter.watching(self.name):
            after, commands = self.policy.decide(table, before, event)
        check_result(self.policy, event, before, after, commands)
        if (took := monotonic() - began) > TIME_LIMIT_S:
            self._report(event, "policy_late", ms=round(took * 1000))
            self._count_overrun(began + took)
            raise _AbstainError
        self._failures = 0
        return after, commands

    def _report(self, event: Event, fault: str, **details: object) -> None:
        self._faults[self.name, fault] += 1
        ctx = event.ctx
        log.error(fault, policy=self.name, session=ctx.session, turn=ctx.turn, on=type(event).__name__, **details)

    def _count_overrun(self, now: float) -> None:
        self._overruns.append(now)
        if len(self._overruns) == OVERRUNS and now - self._overruns[0] <= OVERRUN_WINDOW_S:
            self.suspend(f"it took over {TIME_LIMIT_S * 1000:.0f} ms {OVERRUNS} times in a minute")

    def _count_failure(self, error: BaseException) -> None:
        self._failures += 1
        if isinstance(error, StuckError):
            self.suspend("it did not return")
        elif self._failures >= FAILURES and not self.built_in:
            self.suspend(f"it raised {type(error).__name__} on {FAILURES} events in a row")

    def suspend(self, cause: str) -> None:
        self.suspended_until, self.suspended_for = monotonic() + SUSPENSION_S, cause
        log.error("policy_suspended", policy=self.name, seconds=SUSPENSION_S, cause=cause)


def _describe(error: BaseException) -> dict[str, str]:
    """Returns an error's type and place for the log. It leaves out the message, which may quote a shell command."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f": {error}" if isinstance(error, ContractError) else ""
    return {"error": f"{type(error).__name__}{cause}", "where": f"{frame.filename}:{frame.lineno}"}
