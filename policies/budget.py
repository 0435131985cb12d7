"""`[budget]`: limits how much an agent may change. Admission reserves; only a successful body commits."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from policies.commands import Action, Commands, Figures, object_to
from policies.events import Call, Context, Event, Reset, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Positive, Scope, Table
from policies.wording import command_for, how_to_raise

LISTED_PAST_LIMIT = 128

WAY_OUT = (
    "Stop changing files, tell the person what is done and what remains, and wait: "
    "their next message starts a fresh budget."
)
WARNING = "This is only a warning. Change no more than the task needs, and tell the person how much that is."
KEYS = {"files": "max_files", "mutations": "max_mutations", "payload bytes": "max_bytes"}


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
            return _admit(settings, state, event.ctx, call)
        case ToolDone(call=call) if call.writes:
            pending = tuple(r for r in state.pending if (r.session, r.call) != (event.ctx.session, call.id))
            if event.outcome != "ok" or not counts(settings, call):
                return replace(state, pending=pending), ()
            files, new = state.files, {path.key for path in call.writes} - state.files
            if len(files) < settings.max_files + event.ctx.grant.files + LISTED_PAST_LIMIT:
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


def _admit(settings: Settings, state: State, ctx: Context, call: Call) -> tuple[State, Commands]:
    held = state.files.union(*(r.files for r in state.pending))
    new = [path for path in call.writes if path.key not in held]
    max_files, size = settings.max_files + ctx.grant.files, state.size + sum(r.size for r in state.pending)
    usage = (
        ("files", len(held) + state.unlisted, len(new), max_files),
        ("mutations", state.mutations + len(state.pending), 1, settings.max_mutations + ctx.grant.mutations),
        ("payload bytes", size, call.size, settings.max_bytes + ctx.grant.size),
    )
    crossed = [(name, used + more, limit) for name, used, more, limit in usage if more and used + more > limit]
    commands: Commands = ()
    if crossed:
        over = new[max(0, max_files - len(held)) :]
        blocked = (over or call.writes)[0].shown
        limits = "; ".join(f"{name} would reach {reach}/{limit}" for name, reach, limit in crossed)
        figures: Figures = {name: f"{reach}/{limit}" for name, reach, limit in crossed}
        name, reach, _ = crossed[0]
        advice = _advice(settings, ctx, KEYS[name], reach)
        commands = object_to(settings.action, f"Change budget exceeded at {blocked}: {limits}.", advice, figures)
        if settings.action == "deny":
            return state, commands
    reservation = Reservation(ctx.session, call.id, tuple(path.key for path in call.writes), call.size)
    return replace(state, pending=(*state.pending, reservation)), commands


def _advice(settings: Settings, ctx: Context, key: str, reach: int) -> str:
    """What follows the finding. It has to fit what became of the call."""
    higher = how_to_raise(ctx, f"budget.{key}", max(reach, 2 * getattr(settings, key)))
    if settings.action != "deny":
        return WARNING
    if ctx.mode != "enforce":
        return f"An enforced budget would have denied this call. To allow such work, {higher}."
    return f"{WAY_OUT} To go on, they can also run {command_for(ctx, 'allow')} or {higher}."


def scope(settings: Settings) -> Scope:
    return "prompt" if settings.scope == "prompt" else "session"


POLICY = Policy("budget", decide, Settings, State, (ToolCall, ToolDone, TurnEnd, Reset), scope)
