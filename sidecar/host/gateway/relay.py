"""The adapter for clients that make wire events themselves: it passes those on, and the daemon's orders back."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any

import msgspec
import psutil
from aiohttp import web
from msgspec import Meta, Struct

from policies.events import Scalar
from policies.tools import Tool
from policies.traits import Traits
from policies.units import counted, dollars, duration, remember
from policies.windows import percent
from sidecar.days import steady_ms
from sidecar.errors import SidecarError
from sidecar.host.gateway.adapter import IDLE_S, LATE, Adapter, has_left
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.link.link import Link
from sidecar.host.workspace.recorder import classify
from sidecar.protocol import wire

POLL_S = 2
"""A headless run may not exit while its client waits for orders, so a wait is short, and ends with the last turn."""
MAX_PROCESSES = 1024
MAX_ORDERS = 256
ENDS_KEPT = 64


class _Turn(Struct):
    session: wire.Name
    turn: wire.Count


class _Use(Struct):
    """A tool and its arguments, as the checkpoint recorder takes them."""

    writer: Tool
    text: dict[str, Scalar]


class _Request(Struct):
    pid: Annotated[int, Meta(ge=0, lt=2**31)]
    wait_ms: wire.Millis = 0
    """How long the client waits, before it keeps the events for later."""
    events: list[wire.AnyEvent] = []
    question: wire.Step | wire.ToolCall | wire.CutOff | wire.ModelError | None = None
    line: _Turn | None = None
    if_reads: _Use | None = None
    """The request is taken only if this call only reads. Any other needs its checkpoint before it is judged."""
    hand_over: bool = False
    """The client waits only until the gateway has the events. It keeps them too, and sends them again."""


@dataclass
class _Process:
    running: dict[str, wire.Event] = field(default_factory=dict)
    """The latest event of each session that is in a turn."""
    ended: dict[str, int] = field(default_factory=dict)
    """The latest turn that has ended, by session. Any other is running, even if an earlier gateway heard its start."""
    workspace: str = ""
    orders: deque[wire.Order] = field(default_factory=lambda: deque(maxlen=MAX_ORDERS))
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    """Ends the client's wait for orders."""


class Relay(Adapter):
    def __init__(self, traits: Traits, folder: HookFolder, link: Link, settings: wire.BridgeSettings) -> None:
        super().__init__(traits, folder, link, settings)
        self._processes: dict[int, _Process] = {}

    async def handle(self, request: web.Request) -> web.StreamResponse:
        asked = msgspec.json.decode(await request.read(), type=_Request)
        if has_left(request):
            return web.json_response({"fault": LATE})
        if (use := asked.if_reads) and not classify(use.writer, use.text).only_reads:
            return web.json_response({"may_write": True})
        reply = await (self._await_orders(asked) if request.path.endswith("/orders") else self._answer(asked))
        reply |= {"only_reads": True} if use else {}
        return web.Response(body=msgspec.json.encode(reply | {"stamp": self.stamp}), content_type="application/json")

    def obey(self, order: wire.Order) -> None:
        for process in self._processes.values():
            if order.session in process.running:
                process.orders.append(order)
                process.woken.set()

    async def take_missed(self, name: str, content: bytes | None) -> None:
        if content is not None:
            self._report(msgspec.json.decode(content, type=_Request))

    async def poll(self) -> float:
        """Ends the turns of a harness that was killed, once all that it has left has been heard."""
        gone = [pid for pid in self._processes if pid and not psutil.pid_exists(pid)]
        for pid in [pid for pid in gone if not self.missed.has_any_of(str(pid))]:
            for last in self._processes.pop(pid).running.values():
                end = wire.TurnEnd(
                    session=last.session, turn=last.turn, at=last.at, mono=last.mono, reason="interrupted"
                )
                self.link.report(end)
        return IDLE_S

    async def _answer(self, asked: _Request) -> dict[str, Any]:
        until = steady_ms() + (asked.wait_ms or self.settings.deadline_ms)
        if fault := await self.fault(str(asked.pid), until):
            return {"fault": fault}
        process = self._report(asked)
        if asked.hand_over:
            return {"handed_over": True}
        if question := asked.question:
            process.running[question.session] = _heading(question)
            commands = await self.ask(question, process.workspace, until)
            if isinstance(commands, str):
                return {"fault": commands, "kept": not self.link.spool_fault}
            return {"commands": commands}
        if not await self.acknowledged(until - steady_ms()):
            return {"fault": self.explain(self.link.fault or "the daemon did not answer in time")}
        with suppress(SidecarError, TimeoutError):
            if asked.line:
                card = self.link.query("card", msgspec.structs.asdict(asked.line))
                return {"line": _line(await asyncio.wait_for(card, (until - steady_ms()) / 1000))}
        return {}

    async def _await_orders(self, asked: _Request) -> dict[str, Any]:
        process = self._process(asked.pid)
        with suppress(TimeoutError):
            await asyncio.wait_for(process.woken.wait(), POLL_S)
        orders = list(process.orders)
        process.orders.clear()
        process.woken.clear()
        return {"orders": orders}

    def _report(self, asked: _Request) -> _Process:
        process = self._process(asked.pid)
        for event in asked.events:
            if isinstance(event, wire.TurnStart):  # a process that resumes a session may repeat a turn's number
                for other in self._processes.values():
                    if (last := other.running.get(event.session)) and last.turn == event.turn:
                        del other.running[event.session]
            if isinstance(event, wire.Session):
                process.workspace = self.describe(event).workspace
            elif isinstance(event, wire.TurnEnd):
                process.running.pop(event.session, None)
                process.ended = remember(process.ended, event.session, event.turn, ENDS_KEPT)
                process.woken.set()
            elif process.ended.get(event.session) != event.turn:
                process.running[event.session] = _heading(event)
            self.link.report(event)
        return process

    def _process(self, pid: int) -> _Process:
        if pid not in self._processes and len(self._processes) >= MAX_PROCESSES:
            del self._processes[next(iter(self._processes))]
        return self._processes.setdefault(pid, _Process())


def _heading(event: wire.Event) -> wire.Event:
    return wire.Event(session=event.session, turn=event.turn, at=event.at, mono=event.mono)


def _line(card: dict[str, Any]) -> str:
    """Sums up a turn in one line. The tokens and the cost are those of its whole prompt, with any subagents."""
    if not (record := card["record"]):
        return ""
    alone = {"turns": 1, "subagents": 0, "tokens": record["tokens"]["total"], "unpriced": record["costUsd"] is None}
    totals = card["prompt"]["totals"] if card["prompt"] else record | alone
    cost = f"about {dollars(Decimal(str(totals['costUsd'])))}" if totals["costUsd"] or not totals["unpriced"] else ""
    notes = (
        totals["turns"] > 1 and "for the whole prompt",
        totals["subagents"] and f"with {counted(totals['subagents'], 'subagent')}",
        cost and totals["unpriced"] and "plus a model with no price",
        totals.get("estimated") and "in part estimated",
        totals["incomplete"] and "which may be short",
    )
    denied = f" ({record['blocked']} denied)" if record["blocked"] else ""
    parts = [
        duration(record["totalMs"]),
        counted(record["modelCalls"], "step"),
        counted(record["toolCalls"], "tool call") + denied,
        *([f"{counted(record['changedFiles'], 'file')} changed"] if record["changedFiles"] else []),
        counted(totals["tokens"], "token"),
        ", ".join([cost or "price unknown", *filter(None, notes)]),
        *([f"about {percent(totals['weekPercent'])} of the week"] if totals.get("weekPercent") else []),
    ]
    return " · ".join(parts)
