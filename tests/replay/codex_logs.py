"""Writes transcripts in Codex's formats. tests/harnesses/test_logs.py reads real ones."""

import json
from collections import Counter

import msgspec

from tests.replay.claude_logs import new_id, stamp
from tests.support.rig import PEAK, millis

MODEL = "gpt-5-codex"


class CodexLog:
    """Older versions have no `token_usage_record` lines, and the oldest no `task_started` or `task_complete` either."""

    def __init__(self, at=None, records=True, bounds=True, **header):
        self.session, self.now, self.records, self.bounds = new_id(), at or millis(PEAK), records, bounds
        self.entries, self.tokens, self._total = [], 0, Counter()
        self.add("session_meta", id=self.session, cwd="/repo", model_provider="openai", **header)

    def add(self, kind, /, ms=10, **payload):
        self.now += ms
        self.entries.append({"timestamp": stamp(self.now), "type": kind, "payload": payload})
        return self

    def prompt(self, text="go"):
        self.now += 5000
        if self.bounds:
            self.add("event_msg", type="task_started")
        return self.add("event_msg", type="user_message", message=text).add("turn_context", model=MODEL, cwd="/repo")

    def _charge(self, tokens):
        """`tokens` are uncached input, output and cache read. Codex repeats each count."""
        fresh, output, read = tokens
        usage = {"input_tokens": fresh + read, "cached_input_tokens": read, "output_tokens": output}
        self.tokens += sum(tokens)
        self._total.update(usage)
        if self.records:
            self.add("token_usage_record", usage=usage, model=MODEL)
        info = {"total_token_usage": dict(self._total), "last_token_usage": usage}
        return self.add("event_msg", type="token_count", info=info).add("event_msg", type="token_count", info=info)

    def step(self, command, output="ok", status=0, tokens=(100, 20, 0)):
        call, arguments = new_id(), json.dumps({"command": ["bash", "-lc", command]})
        self.add("response_item", 900, type="function_call", name="shell", call_id=call, arguments=arguments)
        self._charge(tokens)
        result = f"Exit code: {status}\nWall time: {self.now % 997} seconds\nOutput:\n{output}"
        return self.add("response_item", 300, type="function_call_output", call_id=call, output=result)

    def reply(self, text="Done.", tokens=(100, 20, 0)):
        self.add("event_msg", 900, type="agent_message", message=text)._charge(tokens)
        return self.add("event_msg", type="task_complete") if self.bounds else self

    def fork(self):
        """It inherits the running total. Older versions copy every line too, under new times."""
        named = {"forked_from_id": self.session} if self.bounds else {}
        fork = CodexLog(self.now + 5000, self.records, self.bounds, **named)
        fork._total = self._total.copy()
        for entry in [] if self.records else self.entries:
            fork.add(entry["type"], 1, **entry["payload"])
        return fork

    def save(self, home, folder="sessions/2026/12/02"):
        path = home / folder / f"rollout-2026-12-02T02-00-00-{self.session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.Encoder().encode_lines(self.entries))
        return path
