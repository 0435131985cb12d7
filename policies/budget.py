"""`[budget]`: limits the files, mutations and bytes that an agent may change. Only what succeeds is charged.

A command is admitted on what its text shows. It is charged for what checkpoints show, or else for that same guess.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from policies.calls import Touched
from policies.commands import Alert, Ask, Commands, Deny, Figures, Notice, Skip, object_to
from policies.events import Call, Context, Event, FilesChanged, Grant, Reset, Step, ToolCall, ToolDone, TurnEnd
from policies.policy import Policy, Positive, Scope, Table
from policies.units import counted
from policies.wording import command_for, how_to_raise

LISTED_PAST_LIMIT = 128
CHARGES_KEPT = 128
CHARGE_FILES = 64

ADVICE = (
    "Stop changing files, tell the person what is done and what remains, and wait: "
    "their next message starts a fresh budget."
)
TOO_LARGE_ADVICE = "It is larger than a whole budget. Tell the person what it would change, and wait."
DECLINED_ADVICE = "The person was asked, and said no. Stop changing files, and tell them what is done and what remains."
JOB_ADVICE = "Stop changing files, and tell the person what is done and what remains."
WARNING = "This is only a warning. Change no more than the task needs, and tell the person how much that is."
UNCOUNTED = (
    "git did not count the files at {path} in time, or failed, so every file there was counted, ignored ones too."
)
EFFECTS = {"deny": " Further changes are denied.", "ask": " Further changes need the person's consent."}
KEYS = {"files": "max_files", "mutations": "max_mutations", "payload bytes": "max_bytes"}


class Settings(Table, frozen=True):
    max_files: Positive = 12
    max_mutations: Positive = 24
    max_bytes: Positive = 262_144
    action: Literal["deny", "ask", "warn", "off"] = "deny"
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


class Overrun(Struct, frozen=True, gc=False, array_like=True):
    """A command has run past the budget, which its text did not show."""

    undo: str
    """The id by which `sidecar undo` knows the prompt."""
    told: bool = False
    again: bool = False
    """A later command changed files too, so every command that may write is denied."""


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    files: frozenset[int] = frozenset()
    mutations: int = 0
    size: int = 0
    pending: tuple[Reservation, ...] = ()
    unlisted: int = 0
    """Files that are counted but not kept, far past a limit that is not enforced. One written twice counts twice."""
    charges: tuple[Charge, ...] = ()
    """The latest mutations that git has not been asked about."""
    overrun: Overrun | None = None
    unwanted: Grant | None = None
    """The prompt's grant when an offer of more was not taken. The person is not asked again until that changes."""
    declined: bool = False
    """It was a person who did not take it."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    match event:
        case ToolCall(call=call):
            state, commands = _refund(state, frozenset(call.ignored)) if call.ignored else state, _note_uncounted(call)
            if event.answer in ("deny", "nobody"):
                state = replace(state, unwanted=event.ctx.grant, declined=event.answer == "deny")
            state, notice = _tell_of_overrun(settings, state, event.ctx)
            if counts(settings, call) or _may_add_to_overrun(settings, state, event.ctx, call):
                state, objection = _admit(settings, state, event.ctx, call)
                commands += objection
            return state, notice + commands
        case Step():
            return _tell_of_overrun(settings, state, event.ctx)
        case FilesChanged(changed=changed) if settings.shell and settings.git and (changed.files or changed.more):
            return _charge_measured(settings, state, event)
        case ToolDone(call=call) if call.writes or call.touched or state.pending:
            if (pending := _other_reservations(state, event.ctx, call)) != state.pending:
                state = replace(state, pending=pending)
            if event.outcome != "ok" or not counts(settings, call):
                return state, ()
            if call.measured and settings.git:  # its files are charged already; its here-documents are not
                return replace(state, size=state.size + call.size), ()
            return _charge(settings, state, event), ()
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
    if not call.touched and "inspect" in done.ctx.origin.abilities and len(keys) <= CHARGE_FILES:
        charges = (*charges[1 - CHARGES_KEPT :], Charge(keys, call.size))
    return replace(_add_mutation(settings, state, done.ctx, call.changed), size=state.size + call.size, charges=charges)


def _add_mutation(settings: Settings, state: State, ctx: Context, changed: Touched) -> State:
    files, new = state.files, {path.key for path in changed.files} - state.files
    if len(files) < settings.max_files + ctx.grant.files + LISTED_PAST_LIMIT:
        files, new = files | new, set()
    return replace(state, files=files, mutations=state.mutations + 1, unlisted=state.unlisted + len(new) + changed.more)


def _charge_measured(settings: Settings, state: State, event: FilesChanged) -> tuple[State, Commands]:
    """Charges what checkpoints show. The command has run, so passing a limit can only be reported."""
    earlier = state.overrun if _passed(settings, state, event.ctx) else None
    state = _add_mutation(settings, state, event.ctx, event.changed)
    if settings.action == "off" or not (passed := _passed(settings, state, event.ctx)):
        return state, ()
    if earlier:
        return replace(state, overrun=replace(earlier, again=True)), ()
    finding, remedy, figures = _describe_overrun(passed, event.undo)
    alert = Alert(finding, figures, "budget", remedy, "a command changed too many files")
    return replace(state, overrun=Overrun(event.undo)), (alert,)


def _passed(settings: Settings, state: State, ctx: Context) -> dict[str, str]:
    """Returns the limits that what is charged has passed, each as `770/12`."""
    files, mutations, _ = used(state)
    usage = (
        ("files", files, settings.max_files + ctx.grant.files),
        ("mutations", mutations, settings.max_mutations + ctx.grant.mutations),
    )
    return {name: f"{reach}/{limit}" for name, reach, limit in usage if reach > limit}


def _describe_overrun(passed: dict[str, str], undo: str) -> tuple[str, str, Figures]:
    limits = "; ".join(f"{name} reached {amount}" for name, amount in passed.items())
    remedy = f"`sidecar diff {undo}` shows what this prompt changed, and `sidecar undo {undo}` takes it back."
    return f"A command ran past the change budget: {limits}.", remedy, {**passed, "rule": "overrun", "undo": undo}


def _tell_of_overrun(settings: Settings, state: State, ctx: Context) -> tuple[State, Commands]:
    if not (overrun := state.overrun) or overrun.told or not (passed := _passed(settings, state, ctx)):
        return state, ()
    finding, remedy, figures = _describe_overrun(passed, overrun.undo)
    effect = EFFECTS.get(settings.action, "")
    notice = Notice(f"{finding}{effect} For the person: {remedy}", figures, for_person=True)
    return replace(state, overrun=replace(overrun, told=True)), (notice,)


def _may_add_to_overrun(settings: Settings, state: State, ctx: Context, call: Call) -> bool:
    """Whether a command that names no file is taken for a change. Tests and commits run until one changes files."""
    if not (state.overrun and call.kind == "shell" and not call.only_reads):
        return False
    return (call.may_write or state.overrun.again) and bool(_passed(settings, state, ctx))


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
    # After an overrun, even a file that is charged already may not change.
    crossed = [
        (name, n + more, limit) for name, n, more, limit in usage if (more or state.overrun) and n + more > limit
    ]
    commands: Commands = ()
    if crossed:
        over = new[max(0, max_files - files) :] or changed.files or call.writes
        blocked = over[0].shown if over else "."
        limits = "; ".join(f"{name} would reach {reach}/{limit}" for name, reach, limit in crossed)
        figures: Figures = {name: f"{reach}/{limit}" for name, reach, limit in crossed}
        too_large = any(more > getattr(settings, KEYS[name]) for name, _, more, _ in usage)
        finding = f"Change budget exceeded at {blocked}: {limits}."
        refused = state.unwanted == ctx.grant
        advice = DECLINED_ADVICE if refused and state.declined else TOO_LARGE_ADVICE if too_large else ADVICE
        remedy = _remedy(settings, ctx, crossed, attended=state.declined or not refused)
        action = "deny" if settings.action == "ask" else settings.action
        figures["path"] = blocked
        commands = object_to(action, finding, _advice(settings, ctx, advice), figures, ctx, remedy=remedy)
        if settings.action == "ask" and not refused:
            offer, denial = _offer(settings, crossed), commands[0]
            assert isinstance(denial, Deny)
            return state, (Ask(denial.text, figures, remedy, _question(state, ctx, finding, offer), offer),)
        if action == "deny":
            return state, commands
    reservation = Reservation(ctx.session, call.id, tuple(path.key for path in changed.files), call.size, changed.more)
    return replace(state, pending=(*pending, reservation)), commands


def _offer(settings: Settings, crossed: list[tuple[str, int, int]]) -> Grant:
    """Returns one more budget, or as many as it takes to admit the call and leave half of one."""
    short = {name: reach - limit for name, reach, limit in crossed}
    budgets = {name: getattr(settings, key) for name, key in KEYS.items()}
    return Grant(*(one * (1 + (short.get(name, 1) - 1 + one // 2) // one) for name, one in budgets.items()))


def _question(state: State, ctx: Context, finding: str, offer: Grant) -> str:
    files, mutations, _ = used(state)
    finding = finding.replace(f" at {ctx.project}/", " at ", 1) if ctx.project else finding
    return (
        f"{finding} So far: {counted(mutations, 'change')} to {counted(files, 'file')}. "
        f"Allow {counted(offer.files, 'more file')} and {counted(offer.mutations, 'more change')}?"
    )


def _advice(settings: Settings, ctx: Context, advice: str) -> str:
    """Returns what the model is told after the finding."""
    if settings.action not in EFFECTS:
        return WARNING
    return "" if ctx.mode != "enforce" else JOB_ADVICE if ctx.job else advice


def _remedy(settings: Settings, ctx: Context, crossed: list[tuple[str, int, int]], *, attended: bool) -> str:
    """Returns what the person is told of a denial. Each way to go on that it names is enough to admit the call."""
    present = {name: getattr(settings, key) for name, key in KEYS.items()}
    higher = how_to_raise(ctx, {f"budget.{KEYS[name]}": max(reach, 2 * present[name]) for name, reach, _ in crossed})
    if ctx.mode != "enforce":
        return f"To allow such work, {higher}."
    if ctx.job:  # it will have ended by the time that anyone reads this
        return f"To go past the change budget, {higher}."
    # With no amount, `sidecar allow` grants one more budget. It takes no amount of bytes.
    short = {name: reach - limit for name, reach, limit in crossed}
    enough = all(amount <= present[name] for name, amount in short.items())
    if not enough and "payload bytes" in short:
        return f"To go past the change budget, {higher}."
    flags = "" if enough else " ".join(f"--{name} {amount}" for name, amount in short.items())
    if settings.action == "ask" and attended and "command" in ctx.origin.abilities:
        return f"To go past the change budget, type `{f'{ctx.origin.phrases.command} allow {flags}'.rstrip()}` here."
    return f"To go past the change budget, run {command_for(ctx, 'allow', flags)} or {higher}."


def scope(settings: Settings) -> Scope:
    return "prompt" if settings.scope == "prompt" else "session"


POLICY = Policy("budget", decide, Settings, State, (ToolCall, ToolDone, FilesChanged, Step, TurnEnd, Reset), scope)
