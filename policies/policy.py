"""Defines `Policy`, the interface of built-in and third-party policies alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Struct

from policies.commands import Commands
from policies.events import Event, Kind

Scope = Literal["session", "prompt", "tree", "project", "host", "job", "global"]
"""Who shares a state: one session, a prompt's sessions, a root session and its subagents, a project, a host, the
sessions of one `sidecar exec`, or everyone. A policy of scope `job` hears of no other session."""

Positive = Annotated[int, Meta(ge=1, le=2**53)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of a policy's table in `sidecar.toml`. Every field needs a default."""

    enabled: bool = True


T = TypeVar("T", bound=Table)
S = TypeVar("S", bound=Struct)


@dataclass(frozen=True)
class Policy(Generic[T, S]):
    name: str
    decide: Callable[[T, S, Event], tuple[S, Commands]]
    """Pure. Returns the state it was given if nothing changed, and never alters it in place."""
    settings: type[T]
    state: type[S]
    """A frozen struct whose fields all have defaults. It is stored by field name, so fields can be added later."""
    events: tuple[type[Event], ...] | Callable[[T], tuple[type[Event], ...]]
    scope: Scope | Callable[[T], Scope] = "session"
    table: str = ""
    """The name of its settings table, if that is not `name`."""
    is_cap: bool = False
    """It goes on acting under `sidecar pause --keep-caps`."""
    kinds: tuple[Kind, ...] = ()
    """If any are given, it hears only of calls of these kinds."""
    calls_for_steps: bool = False
    """It wants `ToolCall` only to stand in for `Step`, from a harness that asks no question before a step."""

    @property
    def table_name(self) -> str:
        return self.table or self.name

    def events_for(self, settings: T) -> tuple[type[Event], ...]:
        return self.events(settings) if callable(self.events) else self.events

    def scope_for(self, settings: T) -> Scope:
        return self.scope(settings) if callable(self.scope) else self.scope
