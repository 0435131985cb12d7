"""Sends the gateway's events and questions to the daemon, and tracks whether the daemon answers.

bridge/src/bus/link.js is the same for dsh.
"""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

import msgspec

from sidecar.bus.client import BusError, LoginError
from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.host.link.connection import BridgeConnection, Message
from sidecar.host.link.entries import Entry, dumps
from sidecar.host.link.outbox import Outbox
from sidecar.host.link.spooler import Spooler
from sidecar.protocol import frames, wire

EXIT_WAIT_S = 0.7
QUERY_WAIT_S = 5.0
MAX_EVENT_BYTES = frames.MAX_BYTES - 1024
MAX_SESSIONS = 8192
NO_DAEMON = "the daemon is not running"
CATCHING_UP = "the daemon is still catching up on this session"
ESSENTIAL = frozenset({"session", "turn_start", "turn_end", "message", "model_done"})
"""The events that a turn's record cannot do without."""

Response = list[wire.Command] | str


class Link:
    """The link to the daemon, which all of a harness's sessions share. Use it in an `async with` block."""

    def __init__(self, login: Login, spool_folder: Path, deadline_ms: int = 1000, *, resident: bool = False) -> None:
        self._resident = resident
        self.deadline_ms = deadline_ms
        self.status = wire.Status(up=False)
        self.fault = ""
        """Why questions get no answer. While it is set, nothing waits."""
        self.on_order: Callable[[wire.Order], None] = lambda order: None
        self.on_status: Callable[[wire.Status], None] = lambda status: None
        self.on_loss: Callable[[str], None] = lambda cause: None
        self._login, self._folder = login, spool_folder
        self._ids = count(1)
        self._questions: dict[Entry, asyncio.Future[Response]] = {}
        self._queries: dict[int, asyncio.Future[wire.Answer]] = {}
        self._drain_waiters: list[tuple[set[Entry], asyncio.Event]] = []
        self._lanes: dict[str, str] = {}
        self._lost: dict[str, Entry] = {}
        """The gap that is still to be sent, by session."""
        self._started, self._start_cause = asyncio.Event(), ""
        self._recovered = asyncio.Event()
        self._caught_up: asyncio.Event | None = None
        self._replies = 0

    async def __aenter__(self) -> Self:
        instance = frames.RESIDENT * self._resident + secrets.token_hex(9)
        self._connection = BridgeConnection(self._login, instance, self._on_message)
        self._spooler = Spooler(self._folder, instance)
        self._outbox = outbox = Outbox(self._connection.send_frame, self._spooler.spool)
        outbox.on_answer, outbox.on_resend = self._settle, self._connection.ping
        outbox.on_loss = lambda cause: self.on_loss(cause)
        self._tasks = [
            asyncio.create_task(self._connection.keep_open(self._down)),
            asyncio.create_task(self._spooler.keep_up(outbox)),
        ]
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Sends what it can, and leaves the rest in the spool."""
        self._report_gaps()
        heard = not self.fault
        try:
            if not self.fault:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.drained(), EXIT_WAIT_S)
            self._fail("the gateway is shutting down")
            await self._connection.send_gone()
        finally:
            for task in self._tasks:
                task.cancel()
            self._outbox.stop()
            if lost := self._spooler.leave(self._outbox, heard=heard):
                self.on_loss(lost)
            await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def spool_fault(self) -> str:
        """Why the spool cannot be written."""
        return self._spooler.fault

    def report(self, event: wire.Event) -> None:
        self._push(Entry(msgspec.to_builtins(event)))

    async def ask(self, question: wire.Question, deadline_ms: float | None = None) -> Response:
        """Gives a question its id and sends it. Returns its commands, or why there are none."""
        question.id = next(self._ids)
        entry, fault = Entry(msgspec.to_builtins(question)), self.fault
        if entry.size > MAX_EVENT_BYTES:
            entry, fault = Entry(entry.without("text")), "a call held more than 4 MiB of paths or shell text"
        entry.awaited = not fault
        if not self._push(entry) or fault:
            return fault or "the buffer of events is full"
        answered: asyncio.Future[list[wire.Command] | str] = asyncio.get_running_loop().create_future()
        self._questions[entry] = answered
        wait_ms, replies = self.deadline_ms if deadline_ms is None else deadline_ms, self._replies
        try:
            await asyncio.wait([answered], timeout=wait_ms / 1000)
        except asyncio.CancelledError:
            entry.cancelled = True
            raise
        finally:
            entry.awaited = False
            del self._questions[entry]
        if answered.done():
            return answered.result()
        self._spooler.begin(self._outbox)
        # One slow question, or one that was left little time, must not have every session go unguarded.
        if self._caught_up and self._replies > replies:
            return CATCHING_UP
        if wait_ms >= self.deadline_ms:
            self._give_up_if_silent(replies, wait_ms)
        else:
            rest_s = (self.deadline_ms - wait_ms) / 1000
            asyncio.get_running_loop().call_later(rest_s, self._give_up_if_silent, replies, self.deadline_ms)
        return self.fault or f"the daemon did not answer within {wait_ms:.0f} ms"

    async def query(self, name: str, args: dict[str, Any] | None = None) -> Any:
        """Returns a query's result. Raises BusError if nobody answers, and SidecarError if the daemon refuses."""
        await self.started()
        number = next(self._ids)
        if self.fault or not self._connection.send_query(dumps({"id": number, "query": name, "args": args or {}})):
            raise BusError(self.fault or "no connection to the broker")
        answered = self._queries[number] = asyncio.get_running_loop().create_future()
        try:
            answer = await asyncio.wait_for(answered, QUERY_WAIT_S)
        except TimeoutError:
            raise BusError("the daemon did not answer") from None
        finally:
            del self._queries[number]
        if answer.error:
            raise SidecarError(answer.error)
        return answer.result

    async def started(self) -> None:
        """Waits for the daemon's first message, for at most one deadline."""
        if not self._started.is_set():
            try:
                await asyncio.wait_for(self._started.wait(), self.deadline_ms / 1000)
            except TimeoutError:
                self._give_up(self.deadline_ms)

    async def recovered(self) -> None:
        """Waits for as long as the link has a fault."""
        while self.fault:
            self._recovered.clear()
            await self._recovered.wait()

    async def drained(self) -> None:
        """Waits until the daemon has acknowledged all that has been reported so far."""
        if not (reached := self._when_drained()).is_set():
            self._outbox.hurry()
            await reached.wait()

    def _when_drained(self) -> asyncio.Event:
        self._drain_waiters.append((set(self._outbox.pending()), reached := asyncio.Event()))
        self._wake_drain_waiters()
        return reached

    def _wake_drain_waiters(self) -> None:
        pending = set(self._outbox.pending()) if self._drain_waiters else set()
        for entries, reached in self._drain_waiters:
            if entries.isdisjoint(pending):
                reached.set()
        self._drain_waiters = [mark for mark in self._drain_waiters if not mark[1].is_set()]

    def _push(self, entry: Entry) -> bool:
        event, session = entry.event, entry.event["session"]
        if parent := event.get("parent"):
            self._lanes.pop(session, None)
            self._lanes[session] = self._lanes.get(parent, parent)
            if len(self._lanes) > MAX_SESSIONS:
                del self._lanes[next(iter(self._lanes))]
        entry.lane = self._lanes.get(session, session)
        if not self._outbox.has_room(event["type"] in ESSENTIAL):
            if not self._lost:
                self.on_loss("the buffer of events is full")
            if session in self._lost or len(self._lost) < MAX_SESSIONS:
                self._lost.setdefault(session, entry.related("gap", lost=0)).event["lost"] += 1
            return False
        if gap := self._lost.pop(session, None):
            self._outbox.push(gap)
        self._outbox.push(entry)
        if self.fault and not self._spooler.spool.is_open:
            self._spooler.begin(self._outbox)
        return True

    def _report_gaps(self) -> None:
        while self._lost:
            self._outbox.push(self._lost.popitem()[1])

    def _on_message(self, message: Message) -> None:
        match message:
            case wire.Status():
                self._on_status(message)
            case wire.Reply():
                self._on_reply(message)
            case SidecarError():
                self._fail(str(message))
            case wire.Order():
                self.on_order(message)
            case wire.Answer() if (answered := self._queries.get(message.id)) and not answered.done():
                answered.set_result(message)

    def _on_status(self, status: wire.Status) -> None:
        self.status = status
        if status.up:
            self._recover()
            self._outbox.resend()
        else:
            self._down(BusError(NO_DAEMON))
        self.on_status(status)

    def _on_reply(self, reply: wire.Reply) -> None:
        if not (frame := self._outbox.in_flight(reply.seq)):
            return
        if reply.error:
            self._fail(reply.error)
        self._outbox.receive(frame, reply)
        if not (reply.error or reply.early):
            self._replies += 1
            self._wake_drain_waiters()
            self._recover()
            if self._outbox.empty:
                self._report_gaps()

    def _settle(self, entry: Entry, response: Response) -> None:
        if (answered := self._questions.get(entry)) and not answered.done():
            answered.set_result(response)

    def _down(self, error: SidecarError) -> None:
        """Notes that the daemon is unreachable. At start-up it has one deadline in which to appear."""
        if self._started.is_set() or isinstance(error, LoginError):
            self._fail(str(error))
        else:
            self._start_cause = str(error)

    def _give_up_if_silent(self, replies: int, waited_ms: float) -> None:
        if self._replies == replies and not self.fault:
            self._give_up(waited_ms)

    def _give_up(self, waited_ms: float) -> None:
        self._fail(self._start_cause or f"the daemon did not answer within {waited_ms:.0f} ms")

    def _fail(self, cause: str) -> None:
        self.fault, self._start_cause, self._outbox.window = cause, "", 1
        self._started.set()
        for entry in self._questions:
            entry.awaited = False
            self._settle(entry, cause)
        self._spooler.begin(self._outbox)

    def _recover(self) -> None:
        self._start_cause, self._outbox.window = "", self.status.window
        self._started.set()
        if self.fault:
            self.fault, self._caught_up = "", self._when_drained()
            self._recovered.set()
            self._outbox.flush()
        if self._caught_up and self._caught_up.is_set():
            self._caught_up = None
