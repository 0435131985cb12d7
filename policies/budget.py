"""`[budget]`: limits the files, mutations and bytes that an agent may change. Only what succeeds is charged."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from policies.commands import Action, Commands, Figures, Skip, object_to
from policies.events import Call, Context, Event, Reset, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Positive, Scope, Table
from policies.wording import command_for, how_to_raise

LISTED_PAST_LIMIT = 128
CHARGES_KEPT = 128
CHARGE_FILES = 64

ADVICE = (
    "Stop changing files, tell the person what is done and what remains, and wait: "
    "their next message starts a fresh budget."
)
TOO_LARGE_ADVICE = "It is larger than a whole budget. Tell the person what it would change, and wait."
JOB_ADVICE = "Stop changing files, and tell the person what is done and what remains."
WARNING = "This is only a warning. Change no more than the task needs, and tell the person how much that is."
UNCOUNTED = "git did not count the files at {path} in time, or failed, so any folder there was taken as one file."
KEYS = {"files": "max_files", "mutations": "max_mutations", "payload bytes": "max_bytes"}


class Settings(Table, frozen=True):
    max_files: Positive = 12
    max_mutations: Positive = 24
    max_bytes: Positive = 262_144
    action: Action = "deny"
    scope: Literal["turn", "prompt"] = "turn"
    shell: bool = True
    git: bool = True


class Reservation(Struct, frozen=True, gc=False, array_like=True):
    """The part of the budget that an admitted call holds until it ends."""

    session: str
    call: str
    files: tuple[int, ...]
    size: int
    more: int = 0
    """Files that are counted but not listed."""


class Charge(Struct, frozen=True, gc=False, array_like=True):
    """A charged mutation, kept so that it can be refunded if git turns out to ignore all its files."""

    files: tuple[int, ...]
    size: int


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    files: frozenset[int] = frozenset()
    mutations: int = 0
    size: int = 0
    pending: tuple[Reservation, ...] = ()
    unlisted: int = 0
    """Files that are counted but not kept, far past a limit that is not enforced. One written twice counts twice."""
    charges: tuple[Charge, ...] = ()
    """The latest mutations that git has not been asked about."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call):
            state, commands = _refund(state, frozenset(call.ignored)) if call.ignored else state, _note_uncounted(call)
            if counts(settings, call):
                state, objection = _admit(settings, state, event.ctx, call)
                commands += objection
            return state, commands
        case ToolDone(call=call) if call.writes or call.touched:
            state = replace(state, pending=_other_reservations(state, event.ctx, call))
            return _charge(settings, state, event) if event.outcome == "ok" and counts(settings, call) else state, ()
        case TurnEnd() if state.pending:
            return replace(state, pending=tuple(r for r in state.pending if r.session != event.ctx.session)), ()
        case Reset() if refills(settings, event):
            return State(pending=state.pending), ()
    return state, ()


def used(state: State) -> tuple[int, int, int]:
    """Returns the files, mutations and bytes that are charged."""
    return len(state.files) + state.unlisted, state.mutations, state.size


def counts(settings: Settings, call: Call) -> bool:
    """Whether a call is charged to the budget."""
    return bool(call.changed.files or call.changed.more) and (settings.shell or call.kind != "shell")


def refills(settings: Settings, event: Reset) -> bool:
    """Whether a reset starts the budget afresh."""
    # A shared budget is refilled only by a round of the root's goal. A new prompt has a state of its own.
    return settings.scope == "turn" or (event.cause == "goal" and not event.ctx.parent)


def _other_reservations(state: State, ctx: Context, call: Call) -> tuple[Reservation, ...]:
    return tuple(r for r in state.pending if (r.session, r.call) != (ctx.session, call.id))


def _note_uncounted(call: Call) -> Commands:
    if not call.uncounted:
        return ()
    path = call.writes[0].shown if call.writes else "."
    return (Skip(UNCOUNTED.format(path=path), {"rule": "uncounted", "path": path}),)


def _charge(settings: Settings, state: State, done: ToolDone) -> State:
    call, charges = done.call, state.charges
    keys = tuple(path.key for path in call.changed.files)
    files, new = state.files, set(keys) - state.files
    if len(files) < settings.max_files + done.ctx.grant.files + LISTED_PAST_LIMIT:
        files, new = files | new, set()
    if not call.touched and "inspect" in done.ctx.origin.abilities and len(keys) <= CHARGE_FILES:
        charges = (*charges[1 - CHARGES_KEPT :], Charge(keys, call.size))
    unlisted = state.unlisted + len(new) + call.changed.more
    return State(files, state.mutations + 1, state.size + call.size, state.pending, unlisted, charges)


def _refund(state: State, ignored: frozenset[int]) -> State:
    """Gives back what was charged, or is held, for files that git ignores."""

    def rest(files: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(key for key in files if key not in ignored)

    free = [charge for charge in state.charges if not rest(charge.files)]
    return replace(
        state,
        files=state.files - ignored,
        mutations=state.mutations - len(free),
        size=state.size - sum(charge.size for charge in free),
        pending=tuple(replace(r, files=rest(r.files)) for r in state.pending if rest(r.files) or r.more),
        charges=tuple(replace(charge, files=rest(charge.files)) for charge in state.charges if rest(charge.files)),
    )


def _admit(settings: Settings, state: State, ctx: Context, call: Call) -> tuple[State, Commands]:
    pending, changed = _other_reservations(state, ctx, call), call.changed  # a call that is held is asked about again
    held = state.files.union(*(r.files for r in pending))
    new = [path for path in changed.files if path.key not in held]
    files, max_files = len(held) + state.unlisted + sum(r.more for r in pending), settings.max_files + ctx.grant.files
    usage = (
        ("files", files, len(new) + changed.more, max_files),
        ("mutations", state.mutations + len(pending), 1, settings.max_mutations + ctx.grant.mutations),
        ("payload bytes", state.size + sum(r.size for r in pending), call.size, settings.max_bytes + ctx.grant.size),
    )
    crossed = [(name, used + more, limit) for name, used, more, limit in usage if more and used + more > limit]
    commands: Commands = ()
    if crossed:
        over = new[max(0, max_files - files) :] or changed.files or call.writes
        blocked = over[0].shown if over else "."
        limits = "; ".join(f"{name} would reach {reach}/{limit}" for name, reach, limit in crossed)
        figures: Figures = {name: f"{reach}/{limit}" for name, reach, limit in crossed}
        too_large = any(more > getattr(settings, KEYS[name]) for name, _, more, _ in usage)
        finding = f"Change budget exceeded at {blocked}: {limits}."
        advice = _advice(settings, ctx, crossed, TOO_LARGE_ADVICE if too_large else ADVICE)
        commands = object_to(settings.action, finding, advice, figures | {"path": blocked}, ctx)
        if settings.action == "deny":
            return state, commands
    reservation = Reservation(ctx.session, call.id, tuple(path.key for path in changed.files), call.size, changed.more)
    return replace(state, pending=(*pending, reservation)), commands


def _advice(settings: Settings, ctx: Context, crossed: list[tuple[str, int, int]], advice: str) -> str:
    """Returns the text that follows the finding. Each way to go on that it names is enough to admit the call."""
    if settings.action != "deny":
        return WARNING
    present = {name: getattr(settings, key) for name, key in KEYS.items()}
    higher = how_to_raise(ctx, {f"budget.{KEYS[name]}": max(reach, 2 * present[name]) for name, reach, _ in crossed})
    if ctx.mode != "enforce":
        return f"To allow such work, {higher}."
    if ctx.job:  # it will have ended by the time that anyone reads this
        return f"{JOB_ADVICE} To go on, they can {higher}."
    # With no amount, `sidecar allow` grants one more budget. It takes no amount of bytes.
    short = {name: reach - limit for name, reach, limit in crossed}
    enough = all(amount <= present[name] for name, amount in short.items())
    if not enough and "payload bytes" in short:
        return f"{advice} To go on, they can {higher}."
    flags = "" if enough else " ".join(f"--{name} {amount}" for name, amount in short.items())
    return f"{advice} To go on, they can run {command_for(ctx, 'allow', flags)} or {higher}."


def scope(settings: Settings) -> Scope:
    return "prompt" if settings.scope == "prompt" else "session"


POLICY = Policy("budget", decide, Settings, State, (ToolCall, ToolDone, TurnEnd, Reset), scope)
