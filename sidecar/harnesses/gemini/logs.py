"""Finds Gemini CLI's transcripts, and turns each into events."""

import json
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct
from msgspec.json import Decoder

from sidecar.harnesses.gemini.dialect import result_of
from sidecar.harnesses.gemini.entries import PROVIDER, ToolCall, decode_line
from sidecar.harnesses.gemini.unlogged import Unlogged
from sidecar.harnesses.log_agent import LoggedAgent
from sidecar.harnesses.log_lines import FAULTS, Lines, LogError, decode, to_ms
from sidecar.harnesses.log_reader import LogReader, SessionLog, Tools, Transcript
from sidecar.protocol import wire

OUTCOMES = {"success": "ok", "error": "error", "cancelled": "refused"}
LAST_CALL = "complete_task"
"""A subagent ends with it, and it fires no hook."""

_NAME = re.compile(r"(session-.*|[0-9a-f-]{36})\.jsonl")
_NEVER_RAN = re.compile(r'Tool ".{0,256}" not found|params\b|Tool execution (for .{0,256} )?denied|Agent execution st')


class _Header(Struct, rename="camel"):
    session_id: wire.Name
    project_hash: str
    start_time: datetime
    kind: str = "main"


class _GeminiLog(SessionLog):
    def __init__(self, path: Path, lines: Lines) -> None:
        super().__init__(path, lines)
        try:
            header = decode(Decoder(_Header), next(iter(lines), b""))
            self.began = to_ms(header.start_time)
        except FAULTS:
            raise LogError("not a Gemini CLI transcript") from None
        self.session, self.order = header.session_id, (self.began,)
        self.parent = path.parent.name if header.kind == "subagent" else None
        self.workspace = ""
        with suppress(OSError, IndexError):
            marker = path.absolute().parents[2 if self.parent else 1] / ".project_root"
            self.workspace = marker.read_text(errors="replace").strip()[:4096] if marker.is_file() else ""

    def transcript(self, tools: Tools, state: str) -> Transcript:
        return _GeminiTranscript(self, tools, int(state or 0))


class _GeminiTranscript(Transcript):
    def __init__(self, log: _GeminiLog, tools: Tools, turn: int) -> None:
        self.events, self._log = [], log
        self._agent = LoggedAgent(self.events, tools, log.session, log.parent, log.workspace, log.began, turn)
        self._unlogged = Unlogged(str(log.path.absolute()), log.workspace)
        self._seen: set[str] = set()
        """The ids of the running turn's prompt, replies and calls."""

    def read(self, line: bytes) -> None:
        entry, agent = decode_line(line), self._agent
        if entry.ending:
            agent.end(entry.ending, entry.at)
        elif entry.is_prompt and entry.id not in self._seen and not (self._log.parent and agent.running):
            agent.end()
            self.events.append(self._log.lines.mark(str(agent.turn)))
            agent.start(entry.at)
            self._seen = {entry.id}
        elif entry.tokens and entry.id not in self._seen:
            self._seen.add(entry.id)
            counts = entry.tokens.counts()
            agent.reply(entry.id, entry.at, entry.model or "", PROVIDER, text_chars=entry.text_chars, **counts)
        for name, model, fields in self._unlogged.requests(entry):
            agent.reply(name, entry.at, model, PROVIDER, **fields)
        for call in entry.tool_calls if agent.running else ():
            if call.name != LAST_CALL and call.status in OUTCOMES and call.id not in self._seen:
                self._seen.add(call.id)
                agent.call(call.id, entry.at, call.name, call.args)
                self._end_call(call)

    def close(self) -> None:
        self._agent.end()

    def _end_call(self, call: ToolCall) -> None:
        text = ""
        with suppress(LookupError, TypeError, AttributeError):
            response = call.result[0]["functionResponse"]["response"]
            given = response.get("error") or response.get("output") or ""
            text = given if isinstance(given, str) else json.dumps(given)
        outcome = "refused" if call.status == "error" and _NEVER_RAN.match(text) else OUTCOMES[call.status]
        if call.status == "error" and text.startswith("Tool execution blocked"):
            outcome = "denied"
        self._agent.result(call.id, to_ms(call.timestamp), outcome, *result_of(call.name, text))


class GeminiLogReader(LogReader):
    """Its `home` is the folder that holds `.gemini`."""

    title = "Gemini CLI"
    variable = "GEMINI_CLI_HOME"
    folders = (".gemini/tmp",)
    file_names = "PROJECT/chats/session-TIME-ID.jsonl"
    log = _GeminiLog
    copies_replies = True

    def choose(self, names: list[str]) -> list[str]:
        return [name for name in names if _NAME.fullmatch(name)]
