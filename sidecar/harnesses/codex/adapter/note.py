"""One hook, as `sidecar_note.note_of` reduces it."""

from typing import Annotated

from msgspec import Meta, Struct

from policies.events import Scalar
from sidecar.protocol import wire

Id = Annotated[str, Meta(min_length=1, max_length=100)]


class Note(Struct, kw_only=True):
    event: str
    at: wire.Millis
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
    size: wire.Count = 0
    empty: bool = False
    pid: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    job: wire.Name = ""
    denied: bool = False
    """Nobody answered the hook, and it denied the call by itself."""
    kept: bool = False
    """The gateway heard the hook, and only the daemon's answer was missing."""
