"""Finds and opens dsh's session logs."""

import re
from pathlib import Path

from sidecar.harnesses.dsh.logs import entries
from sidecar.harnesses.dsh.logs.transcript import DshTranscript
from sidecar.harnesses.log_lines import Lines
from sidecar.harnesses.log_reader import LogReader, SessionLog, Tools, Transcript

_VERSIONED = re.compile(r"session(?:\.v(\d{1,9}))?\.jsonl")


class _DshLog(SessionLog):
    def __init__(self, path: Path, lines: Lines) -> None:
        super().__init__(path, lines)
        self._header = entries.decode_header(next(iter(lines), b""))
        self.session, self.order = self._header.id, (self._header.created_at,)

    def transcript(self, tools: Tools, state: str) -> Transcript:
        return DshTranscript(self._header, self.lines, tools, state)


class DshLogReader(LogReader):
    title = "dsh"
    variable = "DSH_HOME"
    folders = ("sessions",)
    file_names = "session.v4.jsonl[.zstd]"
    log = _DshLog

    def choose(self, names: list[str]) -> list[str]:
        """Keeps only the newest format of a session, since dsh leaves the older ones beside it when it migrates."""
        logs = super().choose(names)
        versions = {name: int(found[1] or 0) for name in logs if (found := _VERSIONED.match(name))}
        newest = max((version for version in versions.values() if version in entries.VERSIONS), default=0)
        return [name for name in logs if versions.get(name, newest) >= newest]
