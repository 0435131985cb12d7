"""What the gateway does for Gemini CLI besides answering its hooks: it reads usage from each agent's transcript."""

from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from policies.units import digest
from sidecar.harnesses.gemini import dialect
from sidecar.harnesses.gemini.entries import PROVIDER, Entry, decode_line
from sidecar.harnesses.gemini.faults import reported_failure, reports_folder
from sidecar.harnesses.gemini.traits import TRAITS
from sidecar.harnesses.gemini.unlogged import ROUTING, ROUTING_MODEL, Unlogged, routes
from sidecar.harnesses.log_tail import follow, length_of, mapped
from sidecar.host.clients.notes import Dialect
from sidecar.host.gateway.command_hooks.hook_led import HookLedThread
from sidecar.host.gateway.command_hooks.hook_led_adapter import HookLedAdapter
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.saved import Failure


class GeminiThread(HookLedThread):
    dialect: ClassVar[Dialect] = dialect
    provider = PROVIDER
    forgets_prompt = True
    """Until the first reply, since a prompt whose request fails is taken out of the session."""
    _last_reply = ""
    _routed_at = 0
    """When the latest turn began whose first step has been heard. One that a hook sends back keeps its model."""
    _reports: Path | None = None

    @cached_property
    def _unlogged(self) -> Unlogged:
        return Unlogged(self.saved.transcript, self.saved.cwd)

    async def hear(self, note: Note) -> None:
        """Charges the request that has chosen the model for a prompt's first step."""
        await super().hear(note)
        saved = self.saved
        if note.event == "Step" and saved.running and self._routed_at != saved.turn_at:
            self._routed_at, self._reports = saved.turn_at, reports_folder(note.pid)
            if not (saved.parent or self.sent_back) and routes(note.pid, note.cwd, note.transcript):
                self.charge(note.at, ROUTING_MODEL, key=digest(f"routing {saved.running}", 6), **ROUTING)

    def failure(self) -> Failure | None:
        return reported_failure(self._reports, self.step_began) if self._reports else None

    def reply_has_begun(self) -> bool:
        with suppress(OSError):
            mark = self._adapter.folder.sessions / f"{dialect.STREAMED}{self.saved.pid}"
            return mark.stat().st_mtime * 1000 > self.step_began
        return False

    def first_offset(self, note: Note) -> int:
        """Goes back to the turn's prompt, if that hook was lost. All of a subagent's transcript is one turn."""
        if self.saved.parent:
            return self.offset
        if note.event in ("Step", "PreToolUse", "PostToolUse", "Stop"):
            with suppress(OSError, ValueError), mapped(note.transcript) as content:
                prompt = content.rfind(b'"type":"user","content":[{"text"', self.offset, note.offset)
                return content.rfind(b"\n", 0, prompt) + 1 if prompt >= 0 else note.offset
        return note.offset

    def log_end(self) -> int:
        return length_of(self.saved.transcript)

    async def read(self, end: int) -> None:
        async with self.reading:
            async for offset, entry in follow(self.saved.transcript, self.offset, end, decode_line):
                self.offset = offset
                if entry:
                    self._take(entry)

    def _take(self, entry: Entry) -> None:
        for name, model, usage in self._unlogged.requests(entry):
            self.charge(entry.at, model, key=digest(name, 6), **usage)
        if entry.tokens and entry.id != self._last_reply:
            self._last_reply, self.forgets_prompt = entry.id, False
            fields = {"ms": max(0, entry.at - (self.step_began or entry.at)), "text_chars": entry.text_chars}
            once = {"place": self.offset, "key": digest(entry.id, 6)}
            self.charge(entry.at, entry.model or "", **fields, **once, **entry.tokens.counts())
        elif entry.ending and self.saved.running and entry.at >= self.saved.turn_at:
            self.unanswered = False
            self.requesting &= entry.ending != "error"
            self.finish(entry.at, entry.ending)


ADAPTER = partial(HookLedAdapter, GeminiThread, TRAITS)
