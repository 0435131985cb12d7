"""Lays out the events that dsh reports for a session as a dialogue, for the demo to print."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec
from rich.table import Table

from sidecar.demo.model import Json
from sidecar.terminal import plain

STYLES = {"person": "bold", "sidecar": "bold yellow", "dsh": "dim"}
SPEAKERS = {"user": "person", "cordis-host-runner": "sidecar", "sidecar": "sidecar"}
"""By a message's source kind. dsh's own context messages are left out."""


def dialogue(events: list[Json]) -> Table:
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    table.add_column(min_width=7)
    table.add_column(overflow="fold")
    for (speaker, text), group in groupby(_lines(events), lambda line: line[:2]):
        files = [line[2] for line in group]
        shown = " … ".join(dict.fromkeys((files[0], files[-1]))) + (f" ({len(files)} calls)" if files[1:] else "")
        table.add_row(speaker, plain(text.replace("{file}", shown)), style=STYLES.get(speaker))
    return table


def _lines(events: list[Json]) -> Iterator[tuple[str, str, str]]:
    """Yields each line as its speaker, its text and the file that it is about."""
    calls: dict[str, Json] = {}
    for event in events:
        match event["type"], event["data"]:
            case "user/message", {"source": {"kind": kind}} as message if kind in SPEAKERS:
                yield SPEAKERS[kind], _text(message), ""
            case "assistant/message", {"message": message} if _text(message):
                yield "model", _text(message), ""
            case "turn/end", {"reason": {"kind": kind} as reason} if kind != "completed":
                yield "dsh", f"The turn ended: {reason.get('error', {}).get('message', kind)}", ""
            case "llm/retry", {"retry": retry, "maxRetries": most, "failure": failure} if retry == most:
                yield "dsh", f"The request keeps failing ({failure['code']}). This is retry {retry} of {most}.", ""
            case "command/done", {"text": text}:
                yield "sidecar", text, ""
            case "tool/call", call:
                calls[call["callId"]] = call
            case "tool/result", {"message": message} as result:
                call = calls[message["toolCallId"]]
                denied = result.get("error", {}).get("code") == "SIDECAR_DENY"
                outcome = "denied" if denied else "failed" if message["isError"] else "done"
                given = msgspec.json.decode(call["arguments"])
                yield "tool", f"{call['name']} {{file}}: {outcome}", given.get("file_path") or given["command"]
                if denied:
                    yield "sidecar", _text(message).removeprefix("Error: "), ""


def _text(message: dict[str, Any]) -> str:
    return "".join(block.get("text", "") for block in message["content"])
