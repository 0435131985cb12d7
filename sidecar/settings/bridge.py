"""Picks out of the settings the part that the daemon sends to a bridge."""

from policies import continuation, resume, stop
from policies.guards import step_gate
from policies.tools import Tool
from policies.traits import Traits
from sidecar.protocol import wire
from sidecar.settings.schema import Settings


def bridge_settings(settings: Settings, traits: Traits, *, paused: bool = False) -> wire.BridgeSettings:
    """Returns what a harness's bridge is told. While nothing is enforced, the daemon's absence denies nothing."""
    enforcing = settings.mode == "enforce" and not paused
    stops = settings.table(stop.POLICY)
    resumes = settings.table(resume.POLICY)
    alone = wire.ResumeSettings(
        sorted(resume.PASSING), sorted(resume.NEVER), resumes.first_wait_ms, resumes.give_up_after_ms
    )
    listed = settings.table(step_gate.POLICY).exempt
    tools = {
        name: wire.ToolFields(
            text=sorted(tool.text_fields()),
            ignore=list(tool.ignore),
            background=tool.background,
            required=tool.required_field(),
            shell=_commands_of(tool) if tool.text_fields() else None,
            writer=tool if tool.may_write() else None,
        )
        for name, tool in settings.tools_for(traits).items()
    }
    return wire.BridgeSettings(
        deadline_ms=settings.bridge.deadline_ms,
        on_failure=settings.bridge.on_failure if enforcing else "allow",
        after_denials=stops.after_denials if stops.enabled else 0,
        exempt=[*listed, *sorted(settings.exempt_for(traits).difference(listed))],
        followups=enforcing and settings.table(continuation.POLICY).enabled,
        tools={name: fields for name, fields in tools.items() if fields != wire.ToolFields()},
        resume=alone if resumes.enabled and settings.mode == "enforce" else None,
        checkpoints=settings.checkpoints,
    )


def _commands_of(tool: Tool) -> dict[str, str]:
    """Returns the arguments that hold a command, in any of the tool's variants, each with its syntax."""
    commands = {name: syntax for variant in tool.variants.values() for name, syntax in _commands_of(variant).items()}
    if tool.command:
        commands[tool.command] = "typed" if tool.terminal and tool.syntax == "bash" else tool.syntax
    return commands
