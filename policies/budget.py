"""`[budget]`: limits how much an agent may change. Admission reserves; only a successful body commits."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from policies.commands import Action, Commands, Figures, object_to
from policies.events import Call, Event, Reset, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Positive, Scope, Table

LISTED_PAST_LIMIT = 128

WAY_OUT = (
    "Stop changing files, tell the person what is done and what remains, and wait: "
    "their next message starts a fresh budget, or they can raise the limits under [budget] in sidecar.toml."
)


class Settings(Table, frozen=True):
    max_files: Positive = 12
    max_mutations: Positive = 24
    max_bytes: Positive = 262_144
    action: Action = "deny"
    scope: Literal["turn", "prompt"] = "turn"
    shell: bool = True


class Reservation(Struct, frozen=True, gc=False, array_like=True):
    """What a call that was admitted, and has not ended, holds of the budget."""

    session: str
    call: str
    files: tuple[int, ...]
    size: int


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    files: frozenset[int] = frozenset()
    mutations: int = 0
    size: int = 0
    pending: tuple[Reservation, ...] = ()
    unlisted: int = 0
    """Files that are counted but not kept, far past a limit that is not enforced. One written twice counts twice."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call) if counts(settings, call):
            return _admit(settings, state, event.ctx.session, call)
        case ToolDone(call=call) if call.writes:
            pending = tuple(r for r in state.pending if (r.session, r.call) != (event.ctx.session, call.id))
            if event.outcome != "ok" or not counts(settings, call):
                return replace(state, pending=pending), ()
            files, new = state.files, {path.key for path in call.writes} - state.files
            if len(files) < settings.max_files + LISTED_PAST_LIMIT:
                files, new = files | new, set()
            return State(files, state.mutations + 1, state.size + call.size, pending, state.unlisted + len(new)), ()
        case TurnEnd() if state.pending:
            return replace(state, pending=tuple(r for r in state.pending if r.session != event.ctx.session)), ()
        case Reset() if refills(settings, event):
            return State(pending=state.pending), ()
    return state, ()


def used(state: State) -> tuple[int, int, int]:
    """The files, mutations and bytes that are charged."""
    return len(state.files) + state.unlisted, state.mutations, state.size


def counts(settings: Settings, call: Call) -> bool:
    """Whether a call is charged to the budget."""
    return bool(call.writes) and (settings.shell or call.kind != "shell")


def refills(settings: Settings, event: Reset) -> bool:
    """Whether a reset starts the budget afresh."""
    # A shared budget is refilled only by a round of the root's goal. A new prompt has a state of its own.
    return settings.scope == "turn" or (event.cause == "goal" and not event.ctx.parent)


def _admit(settings: Settings, state: State, session: str, call: Call) -> tuple[State, Commands]:
    held = state.files.union(*(r.files for r in state.pending))
    new = [path for path in call.writes if path.key not in held]
    usage = (
        ("files", len(held) + state.unlisted, len(new), settings.max_files),
        ("mutations", state.mutations + len(state.pending), 1, settings.max_mutations),
        ("payload bytes", state.size + sum(r.size for r in state.pending), call.size, settings.max_bytes),
    )
    crossed = [(name, used + more, limit) for name, used, more, limit in usage if more and used + more > limit]
    commands: Commands = ()
    if crossed:
        over = new[max(0, settings.max_files - len(held)) :]
        blocked = (over or call.writes)[0].shown
        limits = "; ".join(f"{name} would reach {reach}/{limit}" for name, reach, limit in crossed)
        figures: Figures = {name: f"{reach}/{limit}" for name, reach, limit in crossed}
        commands = object_to(settings.action, f"Change budget exceeded at {blocked}: {limits}.", WAY_OUT, figures)
        if settings.action == "deny":
            return state, commands
    reservation = Reservation(session, call.id, tuple(path.key for path in call.writes), call.size)
    return replace(state, pending=(*state.pending, reservation)), commands


def scope(settings: Settings) -> Scope:
    return "prompt" if settings.scope == "prompt" else "session"


POLICY = Policy("budget", decide, Settings, State, (ToolCall, ToolDone, TurnEnd, Reset), scope)
