"""Finds the time that an agent spends polling a running command. Codex fires no hook for those calls."""

import re

from sidecar.harnesses.codex.logs.entries import Call

POLLS = ("wait", "write_stdin")
SHORTEST_MS = 200
"""Codex waits at least 250 ms for a command that is still running, and answers at once for one that is gone."""

_WAITS = re.compile(rb"write_stdin|setTimeout")


class Polls:
    """Follows the calls and outputs of one transcript."""

    def __init__(self) -> None:
        self._began: dict[str, int] = {}
        self._waited = False

    def called(self, call: Call, at: int) -> None:
        if call.name in POLLS or (call.name == "exec" and _WAITS.search(memoryview(call.input))):
            self._began[call.call_id] = at

    def returned(self, call_id: str, at: int) -> None:
        self._waited |= at - self._began.pop(call_id, at) >= SHORTEST_MS

    def take(self) -> bool:
        """Returns whether a poll has waited since this was last called."""
        waited, self._waited = self._waited, False
        return waited
