"""The daemon's retained status, in words for a person."""

from sidecar.days import iso
from sidecar.protocol import wire


def describe(status: wire.Status) -> str:
    """What the daemon is doing, to follow "The daemon is"."""
    if status.paused:
        until = f"until {iso(status.paused_until)}" if status.paused_until else "until `sidecar resume`"
        caps = "the spend caps still hold" if status.keep_caps else "the spend caps are lifted too"
        return f"paused {until}: metering, not guarding; {caps}"
    suspended = f", but for the suspended policies {', '.join(status.suspended)}" if status.suspended else ""
    return ("observing: recording, not enforcing" if status.mode == "observe" else "guarding") + suspended
