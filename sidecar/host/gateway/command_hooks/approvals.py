"""Has the checkpoint recorder look at a tree now and then, while a call may be waiting for a person's approval.

No hook says that the person has answered. Without these looks, their edit of a file and the call's later change to it
would be one change, and undo would revert both.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from sidecar.days import steady_ms
from sidecar.host.gateway.command_hooks.thread import Thread
from sidecar.host.gateway.recording import start_recording

LEAST_PAUSE_MS = 500
PAUSE_IN_LOOKS = 50
"""The pause after a look is this many times what it took, since a question may stand all night."""
LONGEST_PAUSE_MS = 30_000


@dataclass
class _Wait:
    request: dict[str, Any]
    due: float


class Approvals:
    def __init__(self) -> None:
        self._waits: dict[Thread, _Wait] = {}
        self._looking: set[asyncio.Task[None]] = set()

    def follow(self, thread: Thread, request: dict[str, Any]) -> None:
        """Takes the recorder's request for a `PermissionRequest` hook, to repeat it."""
        self._waits[thread] = _Wait(request, steady_ms() + LEAST_PAUSE_MS)

    def look(self) -> None:
        """Starts the looks that are due, and waits for none."""
        for thread, wait in list(self._waits.items()):
            if not any(call.asked_person for call in thread.calls.values()):
                del self._waits[thread]
            elif steady_ms() >= wait.due:
                wait.due = float("inf")
                self._looking.add(task := asyncio.create_task(_look(wait)))
                task.add_done_callback(self._looking.discard)


async def _look(wait: _Wait) -> None:
    began = steady_ms()
    await start_recording(wait.request)
    wait.due = steady_ms() + min(LONGEST_PAUSE_MS, max(LEAST_PAUSE_MS, PAUSE_IN_LOOKS * (steady_ms() - began)))
