"""The part of the settings that a bridge needs."""

from policies import continuation, stop
from policies.guards import step_gate
from sidecar.protocol import wire
from sidecar.settings.schema import Settings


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
