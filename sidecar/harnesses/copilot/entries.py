"""The lines of Copilot CLI's `events.jsonl` that the sidecar reads, and its way of counting tokens."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from sidecar.harnesses.log_lines import decode, to_ms
from sidecar.host.gateway.command_hooks.faults import code_of, named_wait
from sidecar.host.gateway.command_hooks.saved import Failure
from sidecar.protocol import wire

ENDINGS = {"abort": "aborted", "session.error": "error"}
READ = {"session.start", "session.resume", "user.message", "session.usage_record", "session.compaction_complete"}
READ |= {"assistant.turn_start", "tool.execution_start", "tool.execution_complete", *ENDINGS}


class Usage(Struct, rename="camel"):
    model: wire.Name | None = None
    input_tokens: wire.Count | None = None
    output_tokens: wire.Count | None = None
    cache_read_tokens: wire.Count | None = None
    cache_write_tokens: wire.Count | None = None
    duration: float | None = None
    finish_reason: str | None = None
    api_call_id: str | None = None

    def counts(self) -> dict[str, Any]:
        """Returns the wire's counts. Here the input includes both cache counts, and the output any reasoning."""
        read, written = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        fresh, ms = max(0, (self.input_tokens or 0) - read - written), min(max(0, self.duration or 0), 2**40)
        cached = {"cache_read": read, "cache_write": written}
        return {"input": fresh, "output": self.output_tokens or 0, "ms": round(ms), **cached}


class Context(Struct):
    cwd: wire.Directory = ""


class Text(Struct):
    content: str = ""
    message: str = ""
    code: str | None = None


class Data(Struct, rename="camel"):
    session_id: wire.Name = ""
    context: Context | None = None
    usage: Usage | None = None
    compaction_tokens_used: Usage | None = None
    tool_call_id: wire.Name = ""
    tool_name: wire.Name = ""
    arguments: Any = None
    result: Text | None = None
    error: Text | str | None = None
    outcome: str | None = None
    message: str = ""
    error_type: str = ""
    status_code: int | None = None

    def failure(self, at: int) -> Failure:
        """Judges a `session.error`. One with no status is a request that broke off or never got through."""
        text, status = self.message[:2000], min(max(0, self.status_code or 0), 999)
        code = "QUOTA" if self.error_type == "quota" else code_of(text, status)
        code = code or ("TRANSPORT" if "Failed to get response" in text else "UNKNOWN")
        return Failure(code, status, (wait := named_wait(text)) and at + wait)


class _Line(Struct, rename="camel"):
    type: str
    id: str
    timestamp: datetime
    agent_id: wire.Name | None = None
    data: Raw = Raw(b"{}")


class Entry(Struct):
    type: str
    id: str
    at: int
    agent: str
    """Empty for the root."""
    data: Data

    @property
    def cancels_compaction(self) -> bool:
        """Whether it ends a compaction that has no usage. One runs in the background, and the exit cancels it."""
        data = self.data
        return (
            self.type == "session.compaction_complete"
            and data.outcome == "cancelled"
            and not data.compaction_tokens_used
        )


_LINE, _DATA = Decoder(_Line), Decoder(Data)


def decode_line(raw: bytes) -> Entry | None:
    line = decode(_LINE, raw)
    if line.type not in READ:
        return None
    return Entry(line.type, line.id, to_ms(line.timestamp), line.agent_id or "", decode(_DATA, line.data))
