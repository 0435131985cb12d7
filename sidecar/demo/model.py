"""A scripted model on loopback that speaks the Messages API, so that the real dsh runs with no key or network."""

import itertools
import json
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]
ToolUse = tuple[str, Json]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[ToolUse, ...] = ()
    cut_off: bool = False
    status: int = 200
    usage: dict[str, int] = field(default_factory=lambda: {"input_tokens": 100, "output_tokens": 20})
    retry_after: float = 0.05
    """In seconds, with a status other than 200."""
    broken: bool = False
    """The connection is lost before the stream's end, where the usage is."""


Step = Reply | Callable[[Json], Reply]
"""A function is called with the request when its step is reached."""


def calls(*uses: ToolUse) -> Reply:
    return Reply(calls=uses)


class ScriptedModel(ThreadingHTTPServer):
    """Plays the script whose prompt a session was sent last. Once a script runs out, the model says `done`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[Json] = []
        """The requests for steps, each with its `session` added."""
        self.served: list[Reply] = []
        """Every reply, to titles and compactions too."""
        self.aside = Reply("Scripted session")
        """The reply to a request for a title or a compaction."""
        self.ids = itertools.count(1)
        self._scripts: dict[str, Iterator[Step]] = {}
        self._playing: dict[str, str] = {}

    def script(self, prompt: str, steps: Iterable[Step]) -> str:
        self._scripts[prompt] = iter(steps)
        return prompt

    def reply_to(self, request: Json, headers: dict[str, str]) -> Reply:
        if not request.get("tools") or "x-deepseek-harness-compact" in headers:
            return self.aside
        session = request["session"] = headers.get("x-deepseek-harness-session-id", "")
        self.requests.append(request)
        for message in request["messages"]:
            if message["role"] == "user" and isinstance(message["content"], list):
                for block in message["content"]:
                    if block.get("text") in self._scripts:
                        self._playing[session] = block["text"]
        step = next(self._scripts.get(self._playing.get(session, ""), iter(())), Reply("done"))
        return step if isinstance(step, Reply) else step(request)

    def stream(self, reply: Reply) -> list[str]:
        """Returns a reply's server-sent events. The last two end it."""
        return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(reply, self.ids)]

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a cancelled turn hangs up
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = self.server.reply_to(request, {name.lower(): value for name, value in self.headers.items()})
        self.server.served.append(reply)
        self.send_response(reply.status)
        if reply.status == 200:
            self.send_header("content-type", "text/event-stream")
            events = self.server.stream(reply)
            self.send_header("content-length", str(len("".join(events))))
            body = "".join(events[:-2] if reply.broken else events)
        else:
            self.send_header("content-type", "application/json")
            self.send_header("retry-after", str(reply.retry_after))
            body = json.dumps({"error": {"type": "error", "message": f"scripted {reply.status}"}})
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002 - the base class's name
        pass


def _events(reply: Reply, ids: Iterator[int]) -> Iterator[Json]:
    yield {"type": "message_start", "message": {"usage": reply.usage | {"output_tokens": 0}}}
    blocks: list[tuple[Json, Json]] = []
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    for name, arguments in reply.calls:
        start = {"type": "tool_use", "id": f"call_{next(ids)}", "name": name, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": reply.usage}
    yield {"type": "message_stop"}
