"""Keeps each host's last readings of its usage windows, and works out which of them bind a session."""

from msgspec import Struct

from policies.facts import HOUR_MS
from policies.units import remember
from policies.windows import WEEK, Window, follow
from sidecar.days import now_ms
from sidecar.engine.state import SessionState, TreeState
from sidecar.protocol import wire

WINDOWS_KEPT = 16
HARNESSES_KEPT = 16
TRUSTED_MS = HOUR_MS
"""How long another prompt's reading binds one that has had no reply yet. That one may be on another account."""
NO_WINDOWS = -1


class HostState(Struct, gc=False, omit_defaults=True):
    windows: dict[str, dict[str, Window]] = {}
    """By harness and name."""

    def take(self, harness: str, state: SessionState, event: wire.Windows) -> tuple[tuple[Window, ...], float | None]:
        """Stores the plausible readings. Returns them, and the points of the week that the reply took, if it says."""
        known, read, share = self.windows.get(harness, {}), [], None
        for reading in event.readings:
            last = known.get(reading.name)
            # A reading from a spool may be older than the last. One that seems to be ahead of now is a clock's fault.
            overtaken = last and event.at < last.read_at <= now_ms()
            if reading.is_plausible(event.at) and not overtaken:
                window, taken = follow(last, reading, event.at, state.provider, state.model)
                known = remember(known, window.name, window, WINDOWS_KEPT)
                share = taken if window.name == WEEK else share
                read.append(window)
        if read:
            self.windows = remember(self.windows, harness, known, HARNESSES_KEPT)
        return tuple(read), share

    def binding(self, harness: str, state: SessionState, tree: TreeState, at: int) -> tuple[Window, ...]:
        """Returns the windows that the session's next request will count on, as far as is known."""
        if harness not in self.windows or tree.read_in_prompt == NO_WINDOWS:
            return ()
        is_own = tree.read_in_prompt is not None and tree.read_in_prompt >= state.prompt
        return tuple(
            window
            for window in self.windows[harness].values()
            if at < window.resets_at
            and (is_own or abs(at - window.read_at) < TRUSTED_MS)
            and window.provider == state.provider
            and window.model in ("", state.model)
        )
