"""Finds and opens Claude Code's transcripts, and tells which session each one holds."""

import re
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sidecar.harnesses.claude_code.logs.entries import Entry, decode_entry
from sidecar.harnesses.claude_code.logs.transcript import ClaudeTranscript
from sidecar.harnesses.log_lines import FAULTS, Lines, LogError, Mark, to_ms
from sidecar.harnesses.log_reader import LogReader, SessionLog, Tools, Transcript

HEAD_LINES = 10_000
PREFACES = ("summary", "file-history-snapshot")
"""Kinds of line that name no session. A file may hold nothing else."""
NOT_TRANSCRIPTS = ("journal.jsonl",)

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _ClaudeLog(SessionLog):
    def __init__(self, path: Path, lines: Lines) -> None:
        super().__init__(path, lines)
        first, name = _first_entry(lines), path.name.partition(".")[0]
        self._parent = None
        if name.startswith("agent-") or (first.is_sidechain and first.agent_id):
            self.session, self._parent = first.agent_id or name.removeprefix("agent-"), first.session_id or None
        else:  # the lines that a fork copied may still name the original
            self.session = name if _UUID.fullmatch(name) else first.session_id or name
        lines.seek(Mark())
        # The oldest versions do not mark what a fork has copied, and only the files' times tell the two apart.
        status = path.stat()
        created = round(1000 * getattr(status, "st_birthtime", status.st_mtime))
        self.order = (bool(self._parent), _first_own_reply(lines, self._parent or self.session), created)
        lines.seek(Mark())

    def transcript(self, tools: Tools, state: str) -> Transcript:
        return ClaudeTranscript(self.path, self.session, self._parent, self.lines, tools, state)


class ClaudeCodeLogReader(LogReader):
    title = "Claude Code"
    variable = "CLAUDE_CONFIG_DIR"
    folders = ("projects",)
    file_names = "SESSION.jsonl"
    log = _ClaudeLog
    copies_replies = True

    def choose(self, names: list[str]) -> list[str]:
        return [name for name in super().choose(names) if name not in NOT_TRANSCRIPTS]


def _first_own_reply(lines: Lines, session: str) -> int:
    """Returns the time of the first reply that is no copy. An original's comes before those of its forks."""
    with suppress(LogError):  # reading the log will say why
        for line in lines:
            with suppress(*FAULTS):
                entry = decode_entry(line)
                if entry.type == "assistant" and entry.timestamp and not entry.is_copy_in(session):
                    return to_ms(entry.timestamp)
    return sys.maxsize


def _first_entry(lines: Lines) -> Entry:
    """Returns the first entry that has a session and a time, or else any that is surely Claude Code's."""
    known = None
    for line in islice(lines, HEAD_LINES):
        with suppress(*FAULTS):
            entry = decode_entry(line)
            if entry.session_id and entry.timestamp:
                to_ms(entry.timestamp)
                return entry
            if not entry.timestamp and (entry.session_id or entry.type in PREFACES):
                known = entry
    if known is None:
        raise LogError("not a Claude Code transcript in UTF-8" if lines.number else "it is empty")
    return known
