"""Estimates the requests of which Gemini CLI logs no usage: routing, searches, compactions and loop checks."""

import json
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from policies.units import remember
from sidecar.harnesses.command_hooked import read_settings
from sidecar.harnesses.gemini.entries import Entry
from sidecar.host.gateway.command_hooks.estimate import BYTES_PER_TOKEN, FIRST_REQUEST_TOKENS, REPLY_TOKENS

ROUTING_MODEL, TOOL_MODEL = "gemini-3.1-flash-lite", "gemini-3-flash-preview"
ROUTING: dict[str, Any] = {"purpose": "routing", "estimated": True, "input": 2000, "output": 300}
SEARCHES = {"google_web_search": 1, "web_fetch": 0}
"""The tools that ask a model, with the searches that the provider bills for each."""
SEARCH_TOKENS = 6000
"""Such a request carries the agent's instructions."""
COMPACTED_SHARE, SUMMARY_TOKENS = 0.7, 2000
"""A compaction has the older part of the conversation summarised, and then has it read again to check the summary."""
FIRST_CHECK, CHECK_EVERY, CHECKED_STEPS, CHECK_TOKENS = 30, 14, 10, 1000
"""From that step of a prompt on, a model reads the latest steps for a loop. That is the interval while it sees none."""
IDS_KEPT = 256


class Unlogged:
    """Follows one transcript."""

    def __init__(self, transcript: str, cwd: str) -> None:
        self._is_checked = "/chats/session-" in transcript and not _setting(cwd, transcript, "disableLoopDetection")
        self._contexts: deque[int] = deque(maxlen=CHECKED_STEPS + 1)
        self._steps = 0
        self._model, self._context = "", FIRST_REQUEST_TOKENS
        self._seen: dict[str, bool] = {}

    def requests(self, entry: Entry) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Yields the id, the model and the usage of each request of which a line is the first sign."""
        if entry.is_prompt:
            self._steps = 0
        if entry.tokens and self._is_new(f"step {entry.id}"):
            self._model, self._context, self._steps = entry.model or self._model, entry.tokens.input, self._steps + 1
            self._contexts.append(self._context)
            if self._is_checked and self._steps >= FIRST_CHECK and (self._steps - FIRST_CHECK) % CHECK_EVERY == 0:
                counts = {"input": CHECK_TOKENS + self._context - min(self._contexts), "output": REPLY_TOKENS}
                yield f"{entry.id} check", TOOL_MODEL, {"purpose": "loop-check", "estimated": True, **counts}
        if entry.ends_summary and self._is_new(entry.id):
            counts = {"input": round(2 * COMPACTED_SHARE * self._context), "output": 2 * SUMMARY_TOKENS}
            yield entry.id, self._model, {"purpose": "compaction", "estimated": True, **counts}
        for call in entry.tool_calls:
            if call.name in SEARCHES and call.status == "success" and self._is_new(call.id):
                counts = {"input": SEARCH_TOKENS, "output": len(json.dumps(call.result)) // BYTES_PER_TOKEN}
                counts["searches"] = SEARCHES[call.name]
                yield f"{entry.id} {call.id}", TOOL_MODEL, {"purpose": "search", "estimated": True, **counts}

    def _is_new(self, name: str) -> bool:
        is_new, self._seen = name not in self._seen, remember(self._seen, name, True, IDS_KEPT)
        return is_new


def routes(pid: int, cwd: str, transcript: str) -> bool:
    """Whether that process was started with no fixed model, so that a request chooses one for each prompt.

    False once the process has gone, as for a hook that waited out an outage: nothing shows how it was started.
    """
    named: list[Any] = []
    try:
        process = psutil.Process(pid)
        words = [part for word in process.cmdline() for part in (word.split("=", 1) if word[:1] == "-" else [word])]
        named += [value for flag, value in pairwise(words) if flag in ("-m", "--model")]
        named.append(process.environ().get("GEMINI_MODEL"))
    except psutil.Error:
        return False
    return str(next(filter(None, named), _setting(cwd, transcript, "name") or "auto")).startswith("auto")


def _setting(cwd: str, transcript: str, key: str) -> Any:
    """Returns a setting of the table `model`: the workspace's, or else the person's."""
    folders = (Path(cwd, ".gemini"), *Path(transcript).parents[3:4])
    values = (read_settings(folder / "settings.json", "model", key) for folder in folders)
    return next((value for value in values if value is not None), None)
