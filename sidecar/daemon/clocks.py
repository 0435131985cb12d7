"""Moves the times in a frame onto the daemon's clock, so that no host's wrong clock can get it past a cap."""

from policies.units import span
from sidecar.protocol import wire
from sidecar.protocol.frames import Decoded

TOLERANCE_MS = 60_000
"""Up to here a difference may be the frame's time on its way, and is left alone."""
KEPT = 1024


class Clocks:
    """Tracks how far each host's clock is from the daemon's."""

    def __init__(self) -> None:
        self._bridges: dict[str, int] = {}
        self.hosts: dict[str, int] = {}
        """How far each wrong clock was ahead of the daemon's, when its host was last heard."""

    def correct(self, bridge: str, frame: Decoded, now: int) -> None:
        """Shifts the frame's times by its host's clock error. Old events from a right clock keep their times."""
        sent = frame.sent or _asked_at(frame)
        ahead = sent - now if sent else self._bridges.get(bridge, 0)
        if abs(ahead) <= TOLERANCE_MS:
            ahead = 0
        if sent and (ahead or self._bridges or self.hosts):
            _note(self._bridges, bridge, ahead)
            _note(self.hosts, bridge.partition("/")[0], ahead)
        for event in frame.events:
            at = max(0, event.at - ahead)
            if ahead and abs(now - event.at) < abs(now - at):  # it was stamped before the clock jumped
                at = event.at
            # A question that is still awaited is of now, even if the clock has jumped since it was asked.
            is_now = isinstance(event, wire.Question) and not event.expired and now - at > TOLERANCE_MS
            event.at = now if is_now or at - now > TOLERANCE_MS else at

    def describe(self, host: str) -> str:
        ahead = self.hosts[host]
        return f"the clock of {host} is {span(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'} the daemon's"


def _asked_at(frame: Decoded) -> int:
    """Returns the time of the frame's latest open question, for a bridge that does not give `sent`."""
    return next((e.at for e in reversed(frame.events) if isinstance(e, wire.Question) and not e.expired), 0)


def _note(skews: dict[str, int], name: str, ahead: int) -> None:
    skews.pop(name, None)
    if ahead:
        skews[name] = ahead
        if len(skews) > KEPT:
            del skews[next(iter(skews))]
