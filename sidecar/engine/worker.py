"""One policy in its own supervised task. A policy that raises or overruns abstains, with its state intact."""

import asyncio
import traceback
from collections import Counter, deque
from collections.abc import Callable
from time import monotonic
from typing import Any

import msgspec
import structlog

from policies import commands
from policies.builtin import BUILT_IN
from policies.events import CutOff, Event, Step, ToolCall
from policies.policy import Policy, Table
from sidecar.store.states import Row

TIME_LIMIT_S = 0.1
OVERRUNS = 3
OVERRUN_WINDOW_S = 60
SUSPENSION_S = 300
MAX_STATE_BYTES = 1 << 20
MAX_TEXT_CHARS = 4000
MAX_COMMANDS = 8

ANSWERS: dict[type, tuple[type[Event], ...]] = {
    commands.Deny: (ToolCall,),
    commands.Notice: (ToolCall, Step),
    commands.Stop: (ToolCall, Step, CutOff),
    commands.Followup: (CutOff,),
    commands.Skip: (Event,),
    commands.Alert: (Event,),
    commands.Record: (Event,),
}

Said = list[tuple["Worker", commands.Command | None]]
"""What the policies said to one event. None is an abstention."""

log = structlog.get_logger()


class ContractError(Exception):
    """A policy returned something that its interface does not allow."""


class _AbstainError(Exception):
    """The policy has no say on this event, for a reason that is already logged."""


class Worker:
    def __init__(self, policy: Policy[Any, Any], table: Table, changed: set[Row], faults: Counter[tuple[str, str]]):
        self.name = policy.name
        self.enabled = table.enabled
        self.scope = policy.scope_for(table)
        self.events = policy.events_for(table)
        self.settings_json = msgspec.Raw(msgspec.json.encode(table))
        self.inbox: list[tuple[Event, Row, Said]] = []
        """The engine fills it with one round at a time, which bounds it."""
        self.suspended_until = 0.0
        self._policy, self._table, self._changed, self._faults = policy, table, changed, faults
        self._foreign = not any(policy is own for own in BUILT_IN)
        self._overruns: deque[float] = deque(maxlen=OVERRUNS)
        self._loop = asyncio.get_running_loop()
        self._work: asyncio.Future[Callable[[], None]] = self._loop.create_future()
        self._stopped = False
        self._start()

    def wake(self, done: Callable[[], None]) -> None:
        """Has the task empty the inbox, and then call `done`."""
        if self._work.cancelled():
            self._work = self._loop.create_future()
        self._work.set_result(done)

    def stop(self) -> None:
        self._stopped = True
        self._task.cancel()

    def _start(self) -> None:
        self._task = self._loop.create_task(self._serve(), name=f"policy {self.name}")
        self._task.add_done_callback(self._supervise)

    def _supervise(self, task: asyncio.Task[None]) -> None:
        if self._stopped or (not task.cancelled() and isinstance(task.exception(), KeyboardInterrupt)):
            return
        log.error("policy_restarted", policy=self.name)
        if self._work.cancelled():
            self._work = self._loop.create_future()
        self._start()

    async def _serve(self) -> None:
        while True:
            done = await self._work
            self._work = self._loop.create_future()
            inbox, self.inbox = self.inbox, []
            try:
                self._answer(inbox)
            finally:
                inbox.clear()  # a shell command must not linger in memory
                done()

    def _answer(self, inbox: list[tuple[Event, Row, Said]]) -> None:
        name, kind, table = self.name, self._policy.state, self._table
        # A built-in policy's work is bounded. If it is late the machine stalled, which must not cost a count.
        decide = self._decide_warily if self._foreign else self._policy.decide
        for event, row, said in inbox:
            try:
                before = row.values.get(name)
                if type(before) is not kind:
                    before = row.get(name, kind)
                after, answers = decide(table, before, event)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # even `sys.exit()` in a policy must not end the daemon
                said.append((self, None))
                if not isinstance(error, _AbstainError):
                    self._report(event, "policy_failed", **_describe(error))
                continue
            if after is not before:
                row.values[name] = after
                self._changed.add(row)
            if answers and self.enabled:
                said.extend((self, answer) for answer in answers)

    def _decide_warily(self, table: Table, before: object, event: Event) -> tuple[object, commands.Commands]:
        """For a policy from another package, whose time and results are checked."""
        began = monotonic()
        if began < self.suspended_until:
            raise _AbstainError
        after, answers = self._policy.decide(table, before, event)
        self._check(event, before, after, answers)
        if (took := monotonic() - began) > TIME_LIMIT_S:
            self._report(event, "policy_late", ms=round(took * 1000))
            self._count_overrun(began + took)
            raise _AbstainError
        return after, answers

    def _check(self, event: Event, before: object, after: object, answers: commands.Commands) -> None:
        """What cannot be stored or sent would fail the whole batch, so it fails here, for this policy alone."""
        if after is not before:
            stored = msgspec.msgpack.encode(after)
            if type(after) is not self._policy.state or len(stored) > MAX_STATE_BYTES:
                raise ContractError(f"the state has to be a {self._policy.state.__name__} of 1 MiB at most")
            msgspec.msgpack.decode(stored, type=self._policy.state)
        if len(answers) > MAX_COMMANDS:
            raise ContractError(f"{MAX_COMMANDS} commands is the limit for one event")
        for answer in answers:
            if not isinstance(event, ANSWERS.get(type(answer), ())):
                raise ContractError(f"{type(answer).__name__} is no answer to {type(event).__name__}")
            msgspec.json.decode(msgspec.json.encode(answer), type=type(answer))
            if isinstance(answer, commands.Decision) and not 0 < len(answer.text.strip()) <= MAX_TEXT_CHARS:
                raise ContractError(f"a command's text has to be 1 to {MAX_TEXT_CHARS} characters long")

    def _report(self, event: Event, fault: str, **details: object) -> None:
        self._faults[self.name, fault] += 1
        ctx = event.ctx
        log.error(fault, policy=self.name, session=ctx.session, turn=ctx.turn, on=type(event).__name__, **details)

    def _count_overrun(self, now: float) -> None:
        self._overruns.append(now)
        if len(self._overruns) == OVERRUNS and now - self._overruns[0] <= OVERRUN_WINDOW_S:
            self.suspended_until = now + SUSPENSION_S
            log.error("policy_suspended", policy=self.name, seconds=SUSPENSION_S)


def _describe(error: BaseException) -> dict[str, str]:
    """Says where, but not with what: an exception's message may quote a shell command."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f": {error}" if isinstance(error, ContractError) else ""
    return {"error": f"{type(error).__name__}{cause}", "where": f"{frame.filename}:{frame.lineno}"}
