"""What the gateway does for Codex besides answering its hooks: it follows the transcript, and interrupts turns."""

import asyncio
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

import aiohttp
import psutil

from sidecar.days import now_ms
from sidecar.harnesses.codex import dialect
from sidecar.harnesses.codex.app_server import HELLO
from sidecar.harnesses.codex.logs import entries, tail
from sidecar.harnesses.codex.traits import TRAITS
from sidecar.host.clients.notes import Dialect
from sidecar.host.gateway.command_hooks.adapter import HookAdapter
from sidecar.host.gateway.command_hooks.thread import Note, Program, Thread
from sidecar.protocol import wire

CONTROL_SOCKET = "app-server-control/app-server-control.sock"
EXIT_CODE_LOOKS = 10


class CodexThread(Thread):
    dialect: ClassVar[Dialect] = dialect
    provider = "openai"
    _text_chars = _step_calls = 0

    @classmethod
    def parent_of(cls, note: Note) -> str:
        header = tail.header_of(note.transcript)
        return (header and header.parent) or note.root

    async def read(self, end: int | None = None) -> None:
        path = self.saved.transcript
        async with self.reading:
            end = min(end or 2**63, tail.length_of(path)) if end != 0 else 0
            while self.offset < end and (lines := await asyncio.to_thread(tail.read_lines, path, self.offset, end)):
                self.heard_at = now_ms()
                for self.offset, line in lines:
                    if line:
                        self._take(line)

    async def await_result(self, note: Note) -> None:
        """Waits for a command's exit code. It is only in the transcript, which Codex writes in the background."""
        call = self.calls.get(note.call)
        for _ in range(EXIT_CODE_LOOKS):
            if not (call and call.is_shell and note.transcript) or call.exit is not None:
                return
            await asyncio.sleep(0.005)
            await self.read()

    async def interrupt(self, program: Program) -> bool:
        """Signals `codex exec`, or else asks the terminal's server, which all sessions share."""
        if program.stop or not program.process:
            return bool(program.stop)
        try:
            if dialect.is_headless(program.process.cmdline()):
                program.process.send_signal(signal.SIGINT)
                program.stop = self.stop
                return True
            variables = program.process.environ()
        except psutil.Error:
            return False
        home = Path(variables.get("CODEX_HOME") or f"{variables.get('HOME')}/.codex")
        return await _interrupt_turn(home / CONTROL_SOCKET, self.saved.id, self.saved.running)

    def _take(self, line: entries.Line) -> None:
        at = line.at
        match data := line.data:
            case entries.TurnStart() if data.turn_id:
                self.start_turn(data.turn_id, at, self.offset)
            case entries.TurnEnd():
                self.end_turn(data.reason, at, data.turn_id, self.offset)
            case entries.UsageRecord():
                self._charge(data, at)
            case entries.Compacted():
                self.report(wire.Compaction(**self.stamp(at), place=self.offset))
            case entries.Completed(item=item):
                self._text_chars += item.text_chars
                if call := self.calls.get(item.id):
                    call.exit = item.exit_code
                if item.status == "declined":
                    self.close(item.id, "refused", at)
            case entries.Call():
                self._step_calls += 1
            case entries.Output():
                self._step_calls = max(0, self._step_calls - 1)
                if not self._step_calls:
                    self._end_step(at)

    def _end_step(self, at: int) -> None:
        """Closes the calls that failed, which have no PostToolUse. Only a shell command goes on past its step."""
        self.step_began, self.stepping = at, bool(self.saved.running)
        for name, call in list(self.calls.items()):
            if not call.is_shell and call.started <= at:
                self.close(name, "refused" if call.asked_person else "error", at)

    def _charge(self, record: entries.UsageRecord, at: int) -> None:
        done = wire.ModelDone(
            **self.stamp(at, record.turn_id),
            place=self.offset,
            model=record.model or self.model,
            provider=self.provider,
            ms=max(0, at - (self.step_began or at)),
            **record.usage.counts(),
            text_chars=self._text_chars,
        )
        self.step_began, self._text_chars = at, 0
        self.report(done)


async def _interrupt_turn(socket: Path, thread: str, turn_id: str) -> bool:
    request = {"id": 2, "method": "turn/interrupt", "params": {"threadId": thread, "turnId": turn_id}}
    connector = aiohttp.UnixConnector(str(await asyncio.to_thread(socket.resolve)))
    with suppress(OSError, aiohttp.ClientError, ValueError, TypeError):
        async with aiohttp.ClientSession(connector=connector) as session, session.ws_connect("ws://codex/") as server:
            for message in (HELLO, request):
                await server.send_json(message)
                while (answer := await server.receive_json()).get("id") != message["id"]:
                    pass
            return "error" not in answer
    return False


ADAPTER = partial(HookAdapter, CodexThread, TRAITS)
