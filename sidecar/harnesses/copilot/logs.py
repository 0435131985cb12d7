"""Finds Copilot CLI's logs, and turns each into events. One holds a session with all of its subagents."""

import re
from pathlib import Path

from sidecar.harnesses.copilot.dialect import describe_patch, result_of
from sidecar.harnesses.copilot.entries import ENDINGS, Entry, Text, decode_line
from sidecar.harnesses.log_agent import LoggedAgent
from sidecar.harnesses.log_lines import FAULTS, Lines, LogError
from sidecar.harnesses.log_reader import LogReader, SessionLog, Tools, Transcript
from sidecar.host.gateway.command_hooks.estimate import unfinished

_NEVER_RAN = re.compile(r"Tool '.{0,256}' does not exist|.{0,256}: Required")


class _CopilotLog(SessionLog):
    def __init__(self, path: Path, lines: Lines) -> None:
        super().__init__(path, lines)
        try:
            first = decode_line(next(iter(lines), b""))
        except FAULTS:
            first = None
        if not (first and first.type == "session.start" and first.data.session_id):
            raise LogError("not a Copilot CLI log")
        self.session, self.order, self.first = first.data.session_id, (first.at,), first

    def transcript(self, tools: Tools, state: str) -> Transcript:
        return _CopilotTranscript(self, tools, int(state or 0))


class _CopilotTranscript(Transcript):
    def __init__(self, log: _CopilotLog, tools: Tools, turn: int) -> None:
        self.events, self._log, self._tools = [], log, tools
        cwd = log.first.data.context.cwd if log.first.data.context else ""
        self._root = LoggedAgent(self.events, tools, log.session, None, cwd, log.first.at, turn)
        self._subagents: dict[str, LoggedAgent] = {}
        self._tool_of: dict[str, str] = {}

    def read(self, line: bytes) -> None:
        if not (entry := decode_line(line)):
            return
        agent, data = self._agent_of(entry), entry.data
        if entry.type == "user.message":
            self._start(agent, entry.at)
        elif entry.type in ENDINGS:
            agent.end(ENDINGS[entry.type], entry.at)
        elif data.context:
            agent.cwd = data.context.cwd or agent.cwd
        elif usage := data.usage:
            agent.reply(usage.api_call_id or entry.id, entry.at, usage.model or "", "", **usage.counts())
            agent.ending = "max-tokens" if usage.finish_reason == "length" else agent.ending
        elif usage := data.compaction_tokens_used:
            agent.reply(entry.id, entry.at, usage.model or "", "", purpose="compaction", **usage.counts())
            agent.compacted(entry.at)
        elif entry.cancels_compaction:
            agent.reply(entry.id, entry.at, agent.model, "", purpose="compaction", **unfinished(agent.context))
        elif entry.type == "tool.execution_start":
            tool = self._tool_of[data.tool_call_id] = data.tool_name
            agent.call(data.tool_call_id, entry.at, tool, data.arguments, describe_patch(tool, data.arguments))
        elif entry.type == "tool.execution_complete":
            self._end_call(agent, entry)

    def close(self) -> None:
        for agent in (*self._subagents.values(), self._root):
            agent.end()

    def _agent_of(self, entry: Entry) -> LoggedAgent:
        if entry.agent and entry.agent not in self._subagents:
            where = (entry.agent, self._log.session, self._root.cwd, entry.at)
            self._subagents[entry.agent] = LoggedAgent(self.events, self._tools, *where)
        return self._subagents.get(entry.agent, self._root)

    def _start(self, agent: LoggedAgent, at: int) -> None:
        """Starts a turn. Before the root's, reading can be taken up later, unless a subagent is still at work."""
        if agent is self._root and all(
            not each.running or each.ending == "completed" for each in self._subagents.values()
        ):
            self.close()
            self._subagents.clear()
            self._tool_of.clear()
            self.events.append(self._log.lines.mark(str(agent.turn)))
        agent.start(at)

    def _end_call(self, agent: LoggedAgent, entry: Entry) -> None:
        data, outcome = entry.data, "ok"
        text = data.result.content if data.result else ""
        if error := Text(message=data.error) if isinstance(data.error, str) else data.error:
            never_ran = error.code in ("denied", "rejected") or _NEVER_RAN.match(error.message)
            text, outcome = error.message, "refused" if never_ran else "error"
            outcome = "denied" if text.startswith("Denied by preToolUse hook") else outcome
        agent.result(data.tool_call_id, entry.at, outcome, *result_of(self._tool_of.pop(data.tool_call_id, ""), text))


class CopilotLogReader(LogReader):
    title = "Copilot CLI"
    variable = "COPILOT_HOME"
    folders = ("session-state",)
    file_names = "SESSION/events.jsonl"
    log = _CopilotLog
    copies_replies = True

    def choose(self, names: list[str]) -> list[str]:
        return [name for name in names if name == "events.jsonl"]
