"""Writes transcripts in Claude Code's format. tests/harnesses/test_logs.py reads real ones."""

import random
import uuid
from datetime import UTC, datetime

import msgspec

from tests.support.rig import PEAK, millis

MODEL = "claude-sonnet-4-6"
_chance = random.Random(0)


def new_id():
    return str(uuid.UUID(int=_chance.getrandbits(128), version=4))


def stamp(ms):
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class ClaudeLog:
    def __init__(self, session=None, at=None, cwd="/repo", agent=None):
        self.session, self.now, self.cwd, self.agent = session or new_id(), at or millis(PEAK), cwd, agent
        self.entries, self.tokens, self._last = [], 0, None

    def add(self, kind, /, ms=10, **fields):
        self.now += ms
        parent, self._last = self._last, new_id()
        head = {"parentUuid": parent, "isSidechain": bool(self.agent)} | ({"agentId": self.agent} if self.agent else {})
        place = {"userType": "external", "entrypoint": "cli", "cwd": self.cwd, "sessionId": self.session}
        tail = {"uuid": self._last, "timestamp": stamp(self.now), **place, "version": "2.1.358", "gitBranch": "main"}
        self.entries.append(head | (fields | {"type": kind} if kind == "assistant" else {"type": kind} | fields) | tail)
        return self

    def prompt(self, text="go", ms=5000):
        return self.add("user", ms, message={"role": "user", "content": text}, permissionMode="default")

    def reply(self, text="Done.", uses=(), thinking="", model=MODEL, tokens=(100, 20, 0, 0)):
        """`tokens` are input, output, cache read and cache write. As in older versions, output grows line by line."""
        fresh, output, read, written = tokens
        self.tokens += sum(tokens)
        blocks = [{"type": "thinking", "thinking": thinking, "signature": "c2ln" * 150}] if thinking else []
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": f"toolu_{new_id()}", "name": name, "input": args} for name, args in uses]
        name, self.asked = new_id(), [block for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            last = block is blocks[-1]
            usage = {
                "input_tokens": fresh,
                "cache_creation_input_tokens": written,
                "cache_read_input_tokens": read,
                "output_tokens": output if last else 1,
                "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
                "service_tier": "standard",
                "cache_creation": {"ephemeral_1h_input_tokens": written, "ephemeral_5m_input_tokens": 0},
            }
            reason = None if not last else "tool_use" if uses else "end_turn"
            message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "model": model, "content": [block]}
            self.add("assistant", 900, message=message | {"stop_reason": reason, "usage": usage}, requestId=f"r_{name}")
        return self

    def step(self, *uses, output="ok", details=None, error=False, **reply):
        """`details` is what the harness keeps of a result for itself."""
        self.reply(**{"text": ""} | reply, uses=uses)
        for use in self.asked:
            started = {"type": "call-started", "sessionId": self.session, "timestamp": stamp(self.now)}
            self.entries.append(started | {"toolUseId": use["id"], "name": use["name"], "input": use["input"]})
            result = {"tool_use_id": use["id"], "type": "tool_result", "content": output, "is_error": error}
            self.add("user", 300, message={"role": "user", "content": [result]}, toolUseResult=details or {})
        return self

    def fork(self):
        fork = ClaudeLog(at=self.now, cwd=self.cwd)
        copied = {"assistant": {"requestSessionId": self.session}}
        fork.entries = [copied.get(e["type"], {}) | e | {"sessionId": fork.session} for e in self.entries]
        return fork

    def subagent(self, name):
        return ClaudeLog(self.session, self.now, self.cwd, name)

    def save(self, home):
        name = f"{self.session}/subagents/agent-{self.agent}" if self.agent else self.session
        path = home / "projects" / self.cwd.replace("/", "-") / f"{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.Encoder().encode_lines(self.entries))
        return path
