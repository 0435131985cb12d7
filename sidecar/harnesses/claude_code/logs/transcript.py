"""Hands each line of a transcript to the agent that it belongs to, and finds where turns begin and end."""

import os
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec.json import Decoder, encode

from sidecar.harnesses.claude_code.logs.agent import Agent
from sidecar.harnesses.claude_code.logs.entries import HEAD_BYTES, PASSED_OVER, Entry, Message, decode_entry
from sidecar.harnesses.claude_code.logs.remainder import Remainder, Run
from sidecar.harnesses.log_lines import FAULTS, Lines, Mark, to_ms
from sidecar.harnesses.log_reader import Item, Reply, Tools, Transcript
from sidecar.protocol import wire

HELD_EVENTS = 4096
IDLE_MS = 60_000
"""Text of Claude Code's own goes on with a turn, unless it comes this long after the answer."""
INTERRUPTED = "[Request interrupted by user"
SENT_BACK = "Stop hook feedback"
"""It goes on with the turn, however long the hook has taken."""
NOT_A_PERSON = ("<task-notification>", "<local-command-", "<bash-", "<teammate-message")

_TYPE = b'"type":"'
_STATE = Decoder(tuple[str, dict[str, int], Run])


class ClaudeTranscript(Transcript):
    """Reads one transcript. It holds events back until the turn ends, since a reply's later lines amend its usage."""

    def __init__(self, path: Path, session: str, parent: str | None, lines: Lines, tools: Tools, state: str) -> None:
        self.events = []
        self._path, self._lines, self._tools = path, lines, tools
        self._held: list[Item] = []
        self._workspace, self._turns, run = _STATE.decode(state or '["", {}, []]')
        self._home = next((str(each.parent) for each in path.absolute().parents if each.name == "projects"), "")
        self._remainder = Remainder(path.parent / session / "subagents", run)
        self._mark: Mark | None = None
        """At the last prompt, until that begins a turn. Until then the turn before can still get a remainder."""
        self._at: datetime | None = None
        self._fired = False
        """A schedule has fired. Older versions do not mark the message that follows."""
        self._main = Agent(session, parent, self._turns.get(session, 0), tools, self._held)
        self._subagents: dict[str, Agent | None] = {}
        """Those of this turn whose lines are in this file. None for one that has a file of its own too."""

    def read(self, line: bytes) -> None:
        if line.startswith(PASSED_OVER, line.find(_TYPE, 0, HEAD_BYTES) + len(_TYPE)):
            return
        entry = decode_entry(line)
        cwd = entry.cwd or self._workspace
        self._workspace = self._workspace or cwd
        if entry.timestamp:
            if self._remainder.ending:
                self._settle(to_ms(entry.timestamp))
            self._at = entry.timestamp
        if entry.type == "cost-state":
            self._remainder.ending = entry
        elif entry.type == "progress":
            data = entry.data
            if data and data.type == "agent_progress" and (agent := self._subagent(data.agent_id)):
                agent.nested = True
                self._take(agent, decode_entry(data.message), cwd)
        elif entry.is_sidechain and not self._main.parent:
            if agent := self._subagent(entry.agent_id or ""):
                self._take(agent, entry, cwd)
        else:
            self._take(self._main, entry, cwd)

    def close(self) -> None:
        self._end_turn("interrupted")
        if self._remainder.ending:
            with suppress(*FAULTS):
                self._settle(sys.maxsize)

    def _settle(self, next_run: int) -> None:
        """Charges what the run that has ended spent beside its replies."""
        self._release()
        for model, counts in self._remainder.settle(next_run).items():
            if self._at and self._main.turn and not self._main.parent:
                self._main.charge_remainder(model, counts, to_ms(self._at))
        self._release()

    def _take(self, agent: Agent, entry: Entry, cwd: str) -> None:
        if not entry.timestamp:
            return
        kind, message = entry.type, entry.message
        if kind == "assistant" and message:
            if len(self._held) > HELD_EVENTS and message.id not in agent.replies and not self._subagents:
                agent.replies.clear()
                self._release()
            if entry.is_copy_in(self._main.parent or self._main.session):
                self._remainder.inherits()
                if message.usage and not any(message.usage.counts().values()):
                    return  # a copy that has lost its usage must not take the reply from its original
            agent.reply(entry, message, to_ms(entry.timestamp), cwd if agent.running else self._workspace)
            if self._mark and agent.running:
                self.events.append(self._mark)
                self._mark = None
        elif kind == "user" and message:
            self._hear(agent, entry, message, to_ms(entry.timestamp))
        elif entry.attachment and entry.attachment.begins_round:
            agent.note(wire.Message, to_ms(entry.timestamp), kind="goal")
        elif entry.subtype == "scheduled_task_fire":
            self._fired = True
        elif entry.subtype == "api_error":
            agent.note(wire.ModelRetry, to_ms(entry.timestamp))
        elif entry.subtype == "compact_boundary":
            agent.note(wire.Compaction, to_ms(entry.timestamp))
            if not self._main.turn:
                self._remainder.inherits()

    def _hear(self, agent: Agent, entry: Entry, message: Message, at: int) -> None:
        text = message.content
        if not isinstance(text, str):
            if results := [block for block in text if block.type == "tool_result"]:
                for block in results:
                    agent.result(block, at)
                return
            text = bytes(memoryview(text[-1].text)[1:64]).decode(errors="replace") if text else ""
        if entry.is_meta and text.startswith(SENT_BACK):
            return
        own = entry.is_meta or entry.is_compact_summary
        kind = "" if not agent.has_answered else "schedule" if self._fired else entry.prompt_kind
        self._fired &= agent is not self._main
        if text.startswith(INTERRUPTED):
            agent.end("aborted", 0 if agent.has_answered else at)
        elif kind or not own or (agent.has_answered and at - agent.at > IDLE_MS):
            if agent is self._main:
                self._end_turn("aborted")
                self._turns[agent.session] = agent.turn
                self._mark = self._lines.mark(encode([self._workspace, self._turns, self._remainder.run()]).decode())
            agent.prompt(at, kind or ("" if own or text.startswith(NOT_A_PERSON) else "person"))

    def _end_turn(self, otherwise: str) -> None:
        for agent in filter(None, self._subagents.values()):
            agent.end(otherwise)
            self._turns[agent.session] = agent.turn
        self._subagents.clear()
        self._main.end(otherwise)
        self._release()

    def _release(self) -> None:
        self._remainder.replies += [item.done for item in self._held if type(item) is Reply]
        for item in self._held:
            if type(item) is wire.Session:
                item.home = self._home
        self.events += self._held
        self._held.clear()

    def _subagent(self, name: str) -> Agent | None:
        """Returns the subagent whose lines are in this file, or None if it has its own. Its name may be empty."""
        main = self._main.session
        if name not in self._subagents:
            folder, file = self._path.parent, f"agent-{name}.jsonl"
            places = (folder / main / "subagents" / file, folder / file)
            session = name or f"{main[:200]}/subagent"
            agent = Agent(session, main, self._turns.get(session, 0), self._tools, self._held)
            self._subagents[name] = None if any(map(os.path.isfile, places)) else agent
        return self._subagents[name]
