"""The bounded types and the fields that all events on the wire share."""

from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(max_length=256)]
Directory = Annotated[str, Meta(max_length=4096)]
Count = Annotated[int, Meta(ge=0, le=2**32)]
Millis = Annotated[int, Meta(ge=0, le=2**45)]
Number = Annotated[int, Meta(ge=0, le=2**53)]


class Event(Struct, gc=False, tag_field="type", kw_only=True):
    session: Name
    turn: Count
    at: Millis
    mono: Millis
    place: Number = 0
    """Its position in the session's own log, if it was read from one. It grows; an event read twice counts once."""


class Question(Event, kw_only=True):
    id: Number
    expired: bool = False
    """The harness has stopped waiting for the answer."""
