"""A scripted model on loopback that speaks Anthropic's Messages, OpenAI's Responses and the Gemini API."""

import json
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"input": 100, "output": 20, "cache_read": 0, "cache_write": 0, "cache_write_1h": 0}
NO_CACHE_WRITES = {"cache_write": 0, "cache_write_1h": 0}
"""The Gemini API has none."""


@dataclass
class Step:
    """The answer to one request."""

    text: str = ""
    calls: list = field(default_factory=list)
    """Each a tool and its arguments. For Codex a string makes a freeform call, and "a.b" is tool b in namespace a."""
    server_calls: list = field(default_factory=list)
    """The tools that the provider runs itself, by name. For Responses, the actions of its web search."""
    usage: dict = field(default_factory=dict)
    cut: bool = False
    status: int = 200
    headers: dict = field(default_factory=dict)
    error: dict = field(default_factory=dict)
    """The `error` in the body of a failure. With status 200 it comes inside the stream, after the text and calls."""
    raw_usage: dict = field(default_factory=dict)
    """Further fields of a Messages reply's usage, such as `speed`."""
    before: Callable = lambda: None
    """What happens while the model is thinking."""


class Model(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.served, self._scripts, self._lock = [], Counter(), {}, threading.Lock()
        self.title = Step('{"title": "A title"}')
        """The answer to a request for a session's title, which is not counted in `served`."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def script(self, steps, **subagents):
        """A subagent is known by a prompt that starts with its keyword."""
        self._scripts = {"": list(steps)} | {marker: list(own) for marker, own in subagents.items()}

    def left(self, marker=""):
        return len(self._scripts[marker])

    def heard(self):
        """The latest request, as text."""
        return json.dumps(self.requests[-1], ensure_ascii=False)

    def answer(self, body):
        if _asks_for_title(body):
            return self.title
        prompts = list(_prompts(body))
        marker = next((key for key in self._scripts if key and any(p.startswith(key) for p in prompts)), "")
        with self._lock:
            self.requests.append(body)
            step = self._scripts[marker].pop(0) if self._scripts[marker] else Step("The script has run out.")
            if step.status == 200:
                self.served.update(USAGE | step.usage | (NO_CACHE_WRITES if "contents" in body else {}))
        return step


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, kind, body, headers=()):
        self.send_response(status)
        for name, value in {"content-type": kind, **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.reply(404, "application/json", "{}")

    do_HEAD = do_GET  # noqa: N815

    def do_POST(self):
        raw, path = self.rfile.read(int(self.headers.get("content-length", 0))), self.path.partition("?")[0]
        model, _, verb = path.rpartition("/")[2].partition(":")
        streams = {"/v1/messages": _messages, "/v1/responses": _responses, "streamGenerateContent": _gemini}
        stream = _gemini if verb == "generateContent" else streams.get(verb or path)
        if not stream:
            return self.do_GET()
        body = json.loads(raw)
        step = self.server.answer(body)
        step.before()
        if step.status != 200:
            error = {"type": "error", "error": {"type": "api_error", "message": f"scripted {step.status}"} | step.error}
            error["error"] |= {"code": step.status} if stream is _gemini else {}
            return self.reply(step.status, "application/json", json.dumps(error), step.headers)
        if stream is _gemini:
            chunk = _gemini(step, model, USAGE | step.usage, body)
            if verb == "generateContent":
                return self.reply(200, "application/json", json.dumps(chunk))
            fault = json.dumps({"error": {"code": 503, "message": step.error["message"]}}) if step.error else ""
            return self.reply(200, "text/event-stream", f"data: {json.dumps(chunk)}\n\n{fault}", step.headers)
        events = stream(step, body["model"], USAGE | step.usage)
        if stream is _messages and not body.get("stream"):  # as after a stream that broke off
            return self.reply(200, "application/json", json.dumps(_whole_message(events)), step.headers)
        text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return self.reply(200, "text/event-stream", text, step.headers)


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def _asks_for_title(body):
    if "messages" in body:
        return not body.get("tools")
    return "title" in json.dumps(body.get("text", {}).get("format", {}))


def _prompts(body):
    for item in body.get("contents", ()):
        yield from (part.get("text", "") for part in item["parts"] if item["role"] == "user")
    for item in body.get("messages") or body.get("input") or []:
        if item.get("role") == "user" or item.get("type") == "agent_message":
            content = item.get("content")
            for part in [{"text": content}] if isinstance(content, str) else content or []:
                yield (part.get("text") or part.get("encrypted_content") or "").split("</current_datetime>\n\n")[-1]


def _messages(step, model, used):
    usage = {
        "input_tokens": used["input"],
        "cache_read_input_tokens": used["cache_read"],
        "cache_creation_input_tokens": used["cache_write"] + used["cache_write_1h"],
        "cache_creation": {
            "ephemeral_5m_input_tokens": used["cache_write"],
            "ephemeral_1h_input_tokens": used["cache_write_1h"],
        },
        "output_tokens": 1,
    } | step.raw_usage
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": step.text})] if step.text else []
    for name in step.server_calls:
        start = {"type": "server_tool_use", "id": _id("srvtoolu"), "name": name, "input": {}}
        blocks.insert(0, (start, {"type": "input_json_delta", "partial_json": "{}"}))
    for name, arguments in step.calls:
        start = {"type": "tool_use", "id": _id("toolu"), "name": name, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        if not (step.error and index == len(blocks) - 1):
            yield {"type": "content_block_stop", "index": index}
    if step.error:
        yield {"type": "error", "error": step.error}
        return
    reason = "max_tokens" if step.cut else "tool_use" if step.calls else "end_turn"
    final = {"output_tokens": used["output"]} | step.raw_usage
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": final}
    yield {"type": "message_stop"}


def _whole_message(events):
    message = next(events)["message"]
    for event in events:
        if event["type"] == "content_block_start":
            message["content"].append(block := event["content_block"])
        elif event["type"] == "content_block_delta":
            delta = event["delta"]
            block |= {"text": delta["text"]} if "text" in delta else {"input": json.loads(delta["partial_json"])}
        elif event["type"] == "message_delta":
            message |= event["delta"] | {"usage": message["usage"] | event["usage"]}
    return message


def _gemini(step, model, used, body):
    """Returns the one chunk of a reply. Half of its output is thoughts."""
    calls, offered = (
        step.calls,
        [tool["name"] for each in body.get("tools", ()) for tool in each.get("functionDeclarations", ())],
    )
    if not calls and "complete_task" in offered:  # a subagent can end only with this call
        calls = [("complete_task", {"result": {"response": step.text}})]
    parts = [{"text": step.text}] * bool(step.text) + [{"functionCall": {"name": n, "args": a}} for n, a in calls]
    prompt, thoughts = used["input"] + used["cache_read"], used["output"] // 2
    usage = {
        "promptTokenCount": prompt,
        "cachedContentTokenCount": used["cache_read"],
        "candidatesTokenCount": used["output"] - thoughts,
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": prompt + used["output"],
    }
    reply = {"content": {"role": "model", "parts": parts}, "finishReason": "MAX_TOKENS" if step.cut else "STOP"}
    if step.error:  # the stream breaks off
        return {"candidates": [{"content": reply["content"]}]}
    return {"responseId": _id("resp"), "modelVersion": model, "candidates": [reply], "usageMetadata": usage}


def _responses(step, model, used):
    response = {"id": _id("resp"), "model": model}
    yield {"type": "response.created", "response": response}
    for action in step.server_calls:
        item = {"type": "web_search_call", "id": _id("ws"), "status": "completed", "action": {"type": action}}
        yield {"type": "response.output_item.done", "item": item}
    if step.text:
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
        yield {"type": "response.output_item.done", "item": item}
    for dotted, arguments in step.calls:
        space, _, name = dotted.rpartition(".")
        item = {"id": _id("fc"), "call_id": _id("call"), "name": name} | ({"namespace": space} if space else {})
        if isinstance(arguments, str):
            item |= {"type": "custom_tool_call", "input": arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(arguments)}
        yield {"type": "response.output_item.done", "item": item}
    if step.error:
        error = {"code": step.error["type"], "message": step.error["message"]}
        yield {"type": "response.failed", "response": response | {"error": error}}
        return
    total = used["input"] + used["cache_read"] + used["cache_write"]
    usage = {
        "input_tokens": total,
        "input_tokens_details": {"cached_tokens": used["cache_read"], "cache_write_tokens": used["cache_write"]},
        "output_tokens": used["output"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": total + used["output"],
    }
    if step.cut:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    yield {"type": "response.incomplete" if step.cut else "response.completed", "response": response | {"usage": usage}}
