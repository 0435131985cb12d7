"""What the gateway does for Gemini CLI besides answering its hooks: it reads usage from each agent's transcript."""

from contextlib import suppress
from functools import partial
from typing import ClassVar

from policies.units import digest
from sidecar.harnesses.gemini import dialect
from sidecar.harnesses.gemini.entries import PROVIDER, Entry, decode_line
from sidecar.harnesses.gemini.traits import TRAITS
from sidecar.harnesses.log_tail import follow, mapped
from sidecar.host.clients.notes import Dialect
from sidecar.host.gateway.command_hooks.hook_led import HookLedAdapter, HookLedThread
from sidecar.host.gateway.command_hooks.thread import Note


class GeminiThread(HookLedThread):
    dialect: ClassVar[Dialect] = dialect
    provider = PROVIDER
    _last_reply = ""

    def first_offset(self, note: Note) -> int:
        """Goes back to the turn's prompt, if that hook was lost. All of a subagent's transcript is one turn."""
        if self.saved.parent:
            return self.offset
        if note.event in ("Step", "PreToolUse", "PostToolUse", "Stop"):
            with suppress(OSError, ValueError), mapped(note.transcript) as content:
                prompt = content.rfind(b'"type":"user","content":[{"text"', self.offset, note.offset)
                return content.rfind(b"\n", 0, prompt) + 1 if prompt >= 0 else note.offset
        return note.offset

    async def read(self, end: int | None = None) -> None:
        async with self.reading:
            async for offset, entry in follow(self.saved.transcript, self.offset, end, decode_line):
                self.offset = offset
                if entry:
                    self._take(entry)

    def _take(self, entry: Entry) -> None:
        if entry.tokens and entry.id != self._last_reply:
            self._last_reply = entry.id
            fields = {"ms": max(0, entry.at - (self.step_began or entry.at)), "text_chars": entry.text_chars}
            once = {"place": self.offset, "key": digest(entry.id, 6)}
            self.charge(entry.at, entry.model or "", **fields, **once, **entry.tokens.counts())
        elif entry.ending and self.saved.running and entry.at >= self.saved.turn_at:
            self.unanswered = False
            self.finish(entry.at, entry.ending)


ADAPTER = partial(HookLedAdapter, GeminiThread, TRAITS)
