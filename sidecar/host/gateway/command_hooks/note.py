"""Defines what the gateway keeps of one hook."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from policies.calls import Loss
from policies.events import Scalar
from sidecar.protocol import wire

Id = Annotated[str, Meta(min_length=1, max_length=100)]


class Note(Struct, kw_only=True):
    """One hook, as `notes.note_of` reduces it."""

    event: str
    """UserPromptSubmit, PreToolUse, PostToolUse, PermissionRequest, SubagentStart, SubagentStop, Stop or Interrupt.
    `hook_led.py` adds some."""
    at: wire.Millis
    began: wire.Millis = 0
    """When the hook started. It is the same each time that a hook is heard, so it is the key of a prompt."""
    thread: Id
    root: Id
    turn_id: wire.Name
    cwd: wire.Directory
    model: wire.Name
    transcript: wire.Directory
    offset: wire.Number
    """The transcript's length when the hook ran."""
    call: wire.Name
    outer_call: wire.Name
    """The shell call through which a patch was sent."""
    tool: wire.Name
    digest: wire.Number = 0
    text: dict[str, Scalar] = {}
    sizes: dict[str, wire.Count | None] = {}
    shell: dict[str, str] | None = None
    salt: wire.Name = ""
    size: wire.Count = 0
    empty: bool = False
    echoed: bool = False
    failed: bool = False
    exit: Annotated[int, Meta(ge=-(2**32), le=2**32)] | None = None
    parent: wire.Name = ""
    """The thread that started a subagent, if the hook names it."""
    pid: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    job: wire.Name = ""
    command: str = ""
    """What follows `sidecar` in a prompt that is one of our commands."""
    too_long: bool = False
    """The call's `text` was over the limit, and is left out."""
    denied: bool = False
    """Nobody answered the hook, and it denied the call by itself."""
    kept: bool = False
    """The gateway heard the hook, and only the daemon's answer was missing."""
    losses: list[Loss] = []
    changes: list[dict[str, Any]] = []
    """With `losses`, what the checkpoint recorder has found."""
