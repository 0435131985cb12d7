"""What the retained status topic tells bridges and people."""

from policies import continuation, stop
from policies.guards import step_gate
from sidecar import wire
from sidecar.settings import Settings
from sidecar.store.ledger import iso


def bridge_settings(settings: Settings, *, paused: bool = False) -> wire.BridgeSettings:
    """While nothing is enforced, the daemon's absence must not deny anything either."""
    enforcing = settings.mode == "enforce" and not paused
    stops = settings.table(stop.POLICY)
    tools = {
        name: wire.ToolFields(sorted(tool.text_fields()), list(tool.ignore), tool.background, tool.required_field())
        for name, tool in settings.all_tools().items()
    }
    return wire.BridgeSettings(
        deadline_ms=settings.bridge.deadline_ms,
        on_failure=settings.bridge.on_failure if enforcing else "allow",
        after_denials=stops.after_denials if stops.enabled else 0,
        exempt=list(settings.table(step_gate.POLICY).exempt),
        followups=enforcing and settings.table(continuation.POLICY).enabled,
        tools={name: fields for name, fields in tools.items() if fields != wire.ToolFields()},
    )


def describe(status: wire.Status) -> str:
    if status.paused:
        until = f"until {iso(status.paused_until)}" if status.paused_until else "until `sidecar resume`"
        return f"paused {until}: metering, not guarding"
    suspended = f", but for the suspended policies {', '.join(status.suspended)}" if status.suspended else ""
    return ("observing: recording, not enforcing" if status.mode == "observe" else "guarding") + suspended
