"""What the gateway does for Copilot CLI besides answering its hooks.

It reads usage from the database, since the log is written late, and from the log the endings that fire no hook.
A thread's `offset` is the id of a row, and the `end` that it reads up to is a time.
"""

import asyncio
import sys
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from policies.units import digest
from sidecar.days import now_ms
from sidecar.harnesses.copilot import dialect
from sidecar.harnesses.copilot.entries import ENDINGS, Entry, Usage, decode_line
from sidecar.harnesses.copilot.traits import TRAITS
from sidecar.harnesses.log_database import connect
from sidecar.harnesses.log_lines import FAULTS, LogError, to_ms
from sidecar.harnesses.log_tail import follow
from sidecar.host.clients.notes import Dialect
from sidecar.host.gateway.command_hooks.estimate import unfinished
from sidecar.host.gateway.command_hooks.hook_led import HookLedThread
from sidecar.host.gateway.command_hooks.hook_led_adapter import HookLedAdapter
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.protocol import wire

DATABASE = "session-store.db"
GATED_TOOLS = ("bash", "create", "edit", "apply_patch")
"""Only their calls fire `permissionRequest`, whose answer can end a turn."""
SUBAGENT_LAG_MS = 5000
"""A subagent does not wait for its row to be written, and the row has the time of the write."""
USAGE = "model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, duration_ms, finish_reason"
OWN_ROWS = "FROM assistant_usage_events WHERE session_id = ? AND agent_id IS ? AND id > ?"


class CopilotThread(HookLedThread):
    dialect: ClassVar[Dialect] = dialect
    max_sent_back = 8
    subagents_outlive_calls = True
    hides_subagents = True
    _logged = 0
    """How far the log has been read."""
    _replied_at = 0

    async def hear(self, note: Note) -> None:
        self.lag_ms = SUBAGENT_LAG_MS if self.saved.parent else 0
        await super().hear(note)
        if note.event in ("Stop", "SubagentStop"):  # the reply has come, even if its row has not
            self.requesting, self._replied_at = False, max(self._replied_at, note.at)
        if note.event == "UserPromptSubmit":  # a prompt that is interrupted before any reply is cut out of the log
            self._logged = min(self._logged, note.offset)

    def stopping_hook(self, note: Note) -> str:
        return note.event if note.event == "Step" else "Gate" if note.tool in GATED_TOOLS else ""

    def position_of(self, note: Note) -> int:
        return note.at

    def first_offset(self, note: Note) -> int:
        """Skips the rows from before a prompt. If that hook was lost, it goes back to the request that answered it."""
        if self.saved.parent:
            return self.offset
        rows = self._rows(note.transcript, "id, created_at, initiator")
        earlier = [(number, initiator) for number, created, initiator in rows if _time_of(created) <= note.at]
        if note.event == "UserPromptSubmit":
            return int(max((number for number, _ in earlier), default=self.offset))
        return int(max((number - 1 for number, initiator in earlier if initiator == "user"), default=self.offset))

    def log_end(self) -> int:
        """Sets no end while the clock is put back, or what was logged before that would have to wait."""
        return now if (now := now_ms()) >= max(self._replied_at, self.saved.turn_at) else sys.maxsize

    async def read(self, end: int) -> None:
        saved = self.saved
        if not saved.transcript:
            return
        async with self.reading:
            columns = f"id, created_at, initiator, {USAGE}"
            for number, created, initiator, *used in await asyncio.to_thread(self._rows, saved.transcript, columns):
                if _time_of(created) > end:
                    break
                self.offset = number
                self._take_row(_time_of(created), initiator, used)
            start = max(self._logged, saved.turn_offset)
            is_over = saved.parent and not saved.running
            async for offset, entry in follow(saved.transcript, start, 0 if is_over else None, decode_line):
                if entry and entry.at > end:
                    break
                self._logged = offset
                if entry:
                    self._take_entry(entry)

    def _rows(self, transcript: str, columns: str) -> list[Any]:
        folder, agent = Path(transcript).parent, self.saved.id if self.saved.parent else None
        with suppress(LogError), connect(folder.parent.parent / DATABASE) as select:  # it is made at the first request
            rows = select(f"SELECT {columns} {OWN_ROWS} ORDER BY id", folder.name, agent, self.offset)
            return [
                [each.decode(errors="replace") if isinstance(each, bytes) else each for each in row] for row in rows
            ]
        return []

    def _take_row(self, at: int, initiator: str | None, used: list[Any]) -> None:
        try:
            usage = msgspec.convert(dict(zip(Usage.__struct_encode_fields__, used, strict=False)), Usage)
        except FAULTS:
            self.report(wire.Gap(**self.stamp(at), lost=1))
            return
        purpose = "compaction" if initiator == "compaction" else None
        self.charge(at, usage.model or "", place=self.offset, purpose=purpose, **usage.counts())
        if purpose:
            self.report(wire.Compaction(**self.stamp(at), key=self.offset))
        else:
            self.is_cut, self._replied_at = usage.finish_reason == "length", max(self._replied_at, at)

    def _take_entry(self, entry: Entry) -> None:
        saved = self.saved
        is_own = entry.agent == (saved.id if saved.parent else "") or (entry.type == "abort" and not entry.agent)
        if is_own and entry.cancels_compaction:
            self.charge(entry.at, "", key=digest(entry.id, 6), purpose="compaction", **unfinished(self.context))
        if not (is_own and saved.running and entry.at >= saved.turn_at):
            return
        if entry.type in ("assistant.turn_start", "session.usage_record") and entry.at > self._replied_at:
            self.requesting = entry.type == "assistant.turn_start"
        elif entry.type in ENDINGS:
            failure = entry.data.failure(entry.at) if entry.type == "session.error" else None
            self.end_turn(ENDINGS[entry.type], entry.at, failure=failure)


def _time_of(created: object) -> int:
    try:
        return to_ms(datetime.fromisoformat(str(created)))
    except FAULTS:
        return 0


ADAPTER = partial(HookLedAdapter, CopilotThread, TRAITS)
