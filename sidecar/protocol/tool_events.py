"""A tool call on the wire: the question, its outcome, and which arguments the daemon wants."""

from typing import Annotated

from msgspec import Meta, Struct

from policies.events import Outcome, Scalar
from policies.touched import MAX_PATHS, Found
from sidecar.protocol.base import Count, Directory, Event, Millis, Name, Number, Question


class ToolCall(Question, tag="tool_call", kw_only=True):
    call: Name
    tool: Name
    digest: Number
    text: dict[str, Scalar] = {}
    sizes: dict[str, Count | None] = {}
    cwd: Directory = ""
    nested: bool = False
    can_background: bool = False
    found: Annotated[list[Found], Meta(max_length=MAX_PATHS)] | None = None
    """Set when the question is asked again after `inspect`. Empty if there is no git."""
    uncounted: bool = False
    """git failed or ran out of time, so `found` lacks some paths."""


class ToolDone(Event, tag="tool_done", kw_only=True):
    call: Name
    outcome: Outcome
    digest: Number = 0
    size: Count = 0
    exit: Annotated[int, Meta(ge=-(2**32), le=2**32)] = 0
    empty: bool = False
    promoted: bool = False
    started: Millis = 0
    ms: Millis = 0
    unchecked: bool = False


class ToolFields(Struct, omit_defaults=True):
    text: list[str] = []
    ignore: list[str] = []
    background: str = ""
    required: str = ""
    """An argument without which a call cannot succeed, unless the harness has changed."""
