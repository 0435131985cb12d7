"""Says which events a policy receives and which results it may return. The engine and `Trial` both apply it."""

from typing import Any

import msgspec

from policies.commands import Alert, Ask, Commands, Decision, Deny, Followup, Hold, Notice, Record, Retry, Skip, Stop
from policies.events import CutOff, Event, Kind, ModelError, Step, Tick, ToolCall, ToolDone
from policies.policy import Policy

MAX_STATE_BYTES = 1 << 20
MAX_TEXT_CHARS = 4000
MAX_COMMANDS = 8

Topic = type[Event] | tuple[type[Event], Kind]
"""The class of an event, with the kind of its call if it has one."""

QUESTIONS: tuple[type[Event], ...] = (ToolCall, Step, CutOff, ModelError)
"""The events on which a harness waits for a verdict."""

ANSWERS: dict[type, tuple[type[Event], ...]] = {
    Deny: (ToolCall,),
    Ask: (ToolCall,),
    Notice: (ToolCall, Step),
    Stop: QUESTIONS,
    Followup: (CutOff,),
    Hold: (ToolCall, Step),
    Retry: (ModelError,),
    Skip: (Event,),
    Alert: (Event,),
    Record: (Event,),
}


def hears(policy: Policy[Any, Any], wanted: tuple[type[Event], ...], topic: Topic, *, asks_steps: bool) -> bool:
    """Whether a policy is given an event. `wanted` are its events under the settings in force."""
    event, kind = topic if isinstance(topic, tuple) else (topic, None)
    if (kind and policy.kinds and kind not in policy.kinds) or (
        event is ToolCall and policy.calls_for_steps and asks_steps
    ):
        return False
    return event in wanted if event is Tick else issubclass(event, wanted)


def topic_of(event: Event) -> Topic:
    return (type(event), event.call.kind) if isinstance(event, (ToolCall, ToolDone)) else type(event)


class ContractError(Exception):
    """A policy returned something that its interface does not allow."""


def check_result(policy: Policy[Any, Any], event: Event, before: object, after: object, commands: Commands) -> None:
    """Raises `ContractError` for a result that is not allowed, before it can fail a whole batch in the engine."""
    if after is not before:
        stored = msgspec.msgpack.encode(after)
        if type(after) is not policy.state or len(stored) > MAX_STATE_BYTES:
            raise ContractError(f"the state has to be a {policy.state.__name__} of 1 MiB at most")
        msgspec.msgpack.decode(stored, type=policy.state)
    if len(commands) > MAX_COMMANDS:
        raise ContractError(f"{MAX_COMMANDS} commands is the limit for one event")
    for command in commands:
        if not isinstance(event, ANSWERS.get(type(command), ())):
            raise ContractError(f"{type(command).__name__} is no answer to {type(event).__name__}")
        msgspec.json.decode(msgspec.json.encode(command), type=type(command))
        if isinstance(command, Decision) and not 0 < len(command.text.strip()) <= MAX_TEXT_CHARS:
            raise ContractError(f"a command's text has to be 1 to {MAX_TEXT_CHARS} characters long")
        if isinstance(command, Record) and command.turn.session != event.ctx.session:
            raise ContractError("a record has to be of the event's own session")
