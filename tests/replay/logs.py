"""Writes session logs in dsh's format. tests/e2e/test_observe.py replays real ones."""

import json

import zstandard

from tests.support.rig import PEAK, millis

MODEL = "deepseek-v4-flash"


class Log:
    def __init__(self, session="root", at=None, cwd="/repo", version=4, **header):
        self.version = version
        self.session, self.now, self.turn, self.calls = session, at or millis(PEAK), 0, 0
        first = {
            "type": "session",
            "version": version,
            "id": session,
            "createdAt": self.now,
            "cwd": cwd,
            "isSeeded": False,
        }
        self.lines = [json.dumps(first | header)]

    def add(self, kind, /, ms=10, **data):
        self.now += ms
        self.lines.append(json.dumps({"type": kind, "seq": len(self.lines) - 1, "time": self.now, "data": data}))
        return self

    def prompt(self, kind="user"):
        self.turn += 1
        return self.add("turn/start", turn=self.turn).add("user/message", content=[], source={"kind": kind})

    def reply(self, text="Here is what I do next.", finish="stop", model=MODEL, tokens=100, uses=()):
        self.add("step/start", turn=self.turn)
        blocks = [{"type": "text", "text": text}]
        blocks += [{"type": "tool-call", "name": tool, "arguments": json.dumps(arguments)} for tool, arguments in uses]
        stream = [{"type": "text-chunks", "time0": self.now, "index": 0, "dt": [], "texts": [text]}]
        stream += [{"type": "chunk", "time": self.now, "chunk": {"type": "block-end", "block": b}} for b in blocks]
        stream += [{"type": "chunk", "time": self.now, "chunk": {"type": "finish", "reason": {"kind": finish}}}]
        message = {"content": blocks, "source": {"kind": "model", "provider": "deepseek-official", "model": model}}
        return self.add("assistant/message", message=message, usage={"inputTokens": tokens}, stream=stream)

    def call(self, use):
        self.calls += 1
        return self.add("tool/call", callId=f"call_{self.calls}", name=use[0], arguments=json.dumps(use[1]))

    def result(self, output=None, error=None, ms=10):
        """Without `output`, each result is new."""
        content = [{"type": "text", "text": f"result {self.calls}" if output is None else output}]
        message = {"toolCallId": f"call_{self.calls}", "content": content, "isError": error is not None}
        if self.version == 3:
            message = {"content": [{"type": "tool-result"} | message]}
        return self.add("tool/result", ms, message=message, **{"error": {"code": error}} if error else {})

    def step(self, *uses, text="Here is what I do next.", **result):
        self.reply(text, "tool-calls", uses=uses)
        for use in uses:
            self.call(use).result(**result)
        return self.add("step/end", turn=self.turn)

    def end(self, reason="completed"):
        return self.add("turn/end", turn=self.turn, reason={"kind": reason})

    def fork(self, session):
        fork = Log(session, self.now + 10, version=self.version, isSeeded=True, parentSession=self.session)
        fork.lines += self.lines[1:]
        fork.turn, fork.calls = self.turn, self.calls
        return fork.add("session/end-seed", inherited=True)

    def subagent(self, session):
        return Log(session, self.now, origin="subagent", parentSession=self.session)

    def save(self, folder, compressed=False):
        """Compressed as dsh does it: in many frames."""
        lines = [f"{line}\n".encode() for line in self.lines]
        path = folder / "--repo--" / self.session / f"session.v{self.version}.jsonl{'.zstd' if compressed else ''}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(map(zstandard.compress, lines) if compressed else lines))
        return path
