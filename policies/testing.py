"""Provides `Trial`, which runs a policy in a test with no daemon, broker or harness. See docs/extending.md."""

from typing import Any, Generic

import msgspec
from msgspec.structs import replace

from policies.changes import ChangeCount, exit_status
from policies.commands import Commands, Deny, Stop
from policies.contract import check_result, hears, topic_of
from policies.events import Call, Context, Event, Outcome, Reset, Scalar, ToolCall, ToolDone
from policies.policy import Policy, S, T
from policies.tools import OTHER, TOOLS, Folder, describe
from policies.units import digest

WORKSPACE = "/workspace"


class Trial(Generic[T, S]):
    """Runs one session under one policy. `settings` are the keys of its table, checked as the daemon checks them."""

    def __init__(self, policy: Policy[T, S], **settings: object) -> None:
        self.policy = policy
        self.settings = msgspec.convert(settings, policy.settings)
        self.state = policy.state()
        self.ctx = Context(project=WORKSPACE)
        """Given to the events that this class makes. Replace it to move the clock."""
        self._calls = 0
        self._count = ChangeCount()

    def send(self, event: Event) -> Commands:
        """Delivers an event if the daemon would deliver it, and stores the state as a restart would.

        Raises ContractError for a result that the daemon would drop.
        """
        wanted, asks_steps = self.policy.events_for(self.settings), "step" in event.ctx.origin.abilities
        if not hears(self.policy, wanted, topic_of(event), asks_steps=asks_steps):
            return ()
        stored = msgspec.msgpack.encode(self.state)
        after, commands = self.policy.decide(self.settings, self.state, event)
        if msgspec.msgpack.encode(self.state) != stored:
            raise AssertionError(f"{self.policy.name} altered its state in place")
        check_result(self.policy, event, self.state, after, commands)
        self.state = msgspec.msgpack.decode(msgspec.msgpack.encode(after), type=self.policy.state)
        return commands if self.settings.enabled else ()

    def prompt(self) -> Commands:
        """Sends the `Reset` of a new message from the person."""
        return self.send(Reset(self.ctx, "prompt"))

    def call(
        self, tool: str, arguments: dict[str, Any], *, output: str = "", outcome: Outcome = "ok", status: int = 0
    ) -> Commands:
        """Asks about a call, then reports its end: denied, or run with this output and exit status."""
        self._calls += 1
        known = TOOLS.get(tool, OTHER)
        compared = {name: value for name, value in arguments.items() if name not in known.ignore}
        key = digest(msgspec.json.encode([tool, compared], order="sorted").decode())
        text: dict[str, Scalar] = {name: arguments[name] for name in known.text_fields() & arguments.keys()}
        sizes = {name: len(value.encode()) if isinstance(value, str) else None for name, value in arguments.items()}
        call = describe(Call(f"call_{self._calls}", tool, key), known, text, sizes, Folder(WORKSPACE, WORKSPACE))
        commands = self.send(ToolCall(self.ctx, call, text))
        if any(isinstance(command, Deny | Stop) for command in commands):
            return commands + self.send(ToolDone(self.ctx, call, "denied", denied_by=(self.policy.name,)))
        status, count = exit_status(call, status), self._count
        count.changes, count.edits = self.ctx.changes, self.ctx.edits
        count.note(call, outcome, status)
        self.ctx = replace(self.ctx, changes=count.changes, edits=count.edits)
        return commands + self.send(ToolDone(self.ctx, call, outcome, status, digest(output), not output))
