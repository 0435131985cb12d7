"""Finds and opens Codex's transcripts."""

from pathlib import Path

from sidecar.harnesses.codex.logs.entries import decode_header
from sidecar.harnesses.codex.logs.transcript import CodexTranscript
from sidecar.harnesses.log_lines import Lines
from sidecar.harnesses.log_reader import LogReader, SessionLog, Tools, Transcript


class _CodexLog(SessionLog):
    def __init__(self, path: Path, lines: Lines) -> None:
        super().__init__(path, lines)
        self._header, self._began = decode_header(next(iter(lines), b""))
        self.session, self.order = self._header.id, (self._began,)

    def transcript(self, tools: Tools, state: str) -> Transcript:
        return CodexTranscript(self._header, self._began, self.lines, tools, state)


class CodexLogReader(LogReader):
    title = "Codex"
    variable = "CODEX_HOME"
    folders = ("sessions", "archived_sessions")
    file_names = "rollout-TIME-THREAD.jsonl"
    log = _CodexLog
