"""Estimates the requests of which Gemini CLI logs no usage: routing, searches and compactions."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from policies.units import remember
from sidecar.harnesses.command_hooked import read_settings
from sidecar.harnesses.gemini.entries import Entry
from sidecar.host.gateway.command_hooks.estimate import BYTES_PER_TOKEN, FIRST_REQUEST_TOKENS

ROUTING_MODEL, SEARCH_MODEL = "gemini-3.1-flash-lite", "gemini-3-flash-preview"
ROUTING: dict[str, Any] = {"purpose": "routing", "estimated": True, "input": 2000, "output": 300}
SEARCHES = {"google_web_search": 1, "web_fetch": 0}
"""The tools that ask a model, with the searches that the provider bills for each."""
SEARCH_TOKENS = 6000
"""Such a request carries the agent's instructions."""
COMPACTED_SHARE, SUMMARY_TOKENS = 0.7, 2000
"""A compaction has the older part of the conversation summarised, and then has it read again to check the summary."""
IDS_KEPT = 256


class Unlogged:
    """Follows one transcript."""

    def __init__(self) -> None:
        self._model, self._context = "", FIRST_REQUEST_TOKENS
        self._seen: dict[str, bool] = {}

    def requests(self, entry: Entry) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Yields the id, the model and the usage of each request of which a line is the first sign."""
        if entry.tokens:
            self._model, self._context = entry.model or self._model, entry.tokens.input
        if entry.ends_summary and self._is_new(entry.id):
            counts = {"input": round(2 * COMPACTED_SHARE * self._context), "output": 2 * SUMMARY_TOKENS}
            yield entry.id, self._model, {"purpose": "compaction", "estimated": True, **counts}
        for call in entry.tool_calls:
            if call.name in SEARCHES and call.status == "success" and self._is_new(call.id):
                counts = {"input": SEARCH_TOKENS, "output": len(json.dumps(call.result)) // BYTES_PER_TOKEN}
                counts["searches"] = SEARCHES[call.name]
                yield f"{entry.id} {call.id}", SEARCH_MODEL, {"purpose": "search", "estimated": True, **counts}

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
    for folder in (Path(cwd, ".gemini"), *Path(transcript).parents[3:4]):
        named.append(read_settings(folder / "settings.json", "model", "name"))
    return str(next(filter(None, named), "auto")).startswith("auto")
