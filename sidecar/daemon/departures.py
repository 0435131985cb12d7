"""Puts off the departure of a resident gateway, so that a restart interrupts no turn.

Its harnesses run on. The next gateway tells of each turn that still runs, which moves that turn to the new bridge. Only
the turns that are left on the old one after the wait are recorded as interrupted.
"""

from time import monotonic

from sidecar.protocol.frames import RESIDENT

RETURN_S = 15


class Departures:
    def __init__(self) -> None:
        self._due: dict[str, float] = {}

    def expect(self, bridge: str) -> bool:
        """Begins the wait for a bridge's successor, if it is a resident gateway. Returns whether it is."""
        if resident := bridge.partition("/")[2].startswith(RESIDENT):
            self._due.setdefault(bridge, monotonic() + RETURN_S)
        return resident

    def is_gone(self, bridge: str, *, says_so: bool) -> bool:
        """Takes a bridge's frame, and returns whether the bridge counts as gone now."""
        if says_so and self.expect(bridge) and monotonic() < self._due[bridge]:
            return False
        self._due.pop(bridge, None)
        return says_so

    def overdue(self) -> list[str]:
        return [bridge for bridge, due in self._due.items() if due <= monotonic()]
