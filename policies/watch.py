"""`[notify]`: raises an alert when a prompt needs its person, once for each cause. The daemon sends the alerts.

Other policies raise alerts of their own, which this table's `on` chooses among too.
"""

from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from policies import budget, night, quota, resume
from policies.commands import Alert, Commands, Figures
from policies.events import PERSON, Context, Event, Gap, Granted, Interrupted, ModelDone, Tick, ToolDone, TurnEnd
from policies.policy import Policy, Positive, Table
from policies.units import counted, span
from policies.wording import command_for, how_to_restart

Topic = Literal[
    "stop",
    "cap_near",
    "cap",
    "overage",
    "unpriced",
    "budget",
    "failed",
    "resumed",
    "approval",
    "stalled",
    "unchecked",
    "refused",
    "lost_work",
    "finished",
]

DENIED_KEPT = 128
REMEDIES = {"AUTH": "mend the API key", "QUOTA": "top up the balance", "ACCOUNT_QUOTA": "top up the balance"}


class Settings(Table, frozen=True):
    urls: tuple[str, ...] = ()
    urls_file: str = ""
    on: tuple[Topic, ...] = get_args(Topic)
    approval_after_ms: Positive = 300_000
    stalled_after_ms: Positive = 1_800_000
    finished_after_ms: Positive = 600_000

    @property
    def sends(self) -> bool:
        return self.enabled and bool(self.urls or self.urls_file)


class DeniedChange(Struct, frozen=True, gc=False, array_like=True):
    """A change that the budget denied, and that has not been made since."""

    path: int
    """The key of the first path that it names."""
    session: str
    files: int


class State(Struct, frozen=True, gc=False, omit_defaults=True):
    raised: frozenset[str] = frozenset()
    """The causes that have not passed since they were alerted."""
    undone: tuple[DeniedChange, ...] = ()
    asking: str = ""
    """The session whose wait for a person was alerted."""
    answered_at: int = 0
    """When that wait ended. The person was there then."""


def decide(settings: Settings, state: State, event: Event) -> tuple[State, Commands]:
    state = _note(settings, state, event)
    commands: Commands = ()
    for cause, alert in _alerts(settings, state, event):
        if cause not in state.raised and alert.topic in settings.on:
            asking = event.ctx.session if cause == "approval" else state.asking
            state, commands = replace(state, raised=state.raised | {cause}, asking=asking), (alert,)
            break
    if isinstance(event, TurnEnd) and state.undone:
        state = replace(state, undone=tuple(each for each in state.undone if each.session != event.ctx.session))
    return state, commands


def _note(settings: Settings, state: State, event: Event) -> State:
    """Updates the denied changes that are still not made, and clears the causes that have passed."""
    if event.ctx.session == state.asking and not (isinstance(event, Tick) and event.activity == "approval"):
        state = replace(_clear_cause(state, "approval"), asking="", answered_at=event.ctx.at)
    match event:
        case ToolDone(outcome="denied", call=call) if call.writes and budget.POLICY.name in event.denied_by:
            change = DeniedChange(call.writes[0].key, event.ctx.session, len(call.changed.files) + call.changed.more)
            others = [each for each in state.undone if each.path != change.path]
            return replace(state, undone=(*others[1 - DENIED_KEPT :], change))
        case ToolDone(outcome="ok") if state.undone and event.call.writes:
            made = {path.key for path in event.call.writes}
            return replace(state, undone=tuple(each for each in state.undone if each.path not in made))
        case Granted():
            return State()
        case ModelDone(purpose=None) if event.finish != "error":
            return _clear_cause(state, "failed")
        case Tick() if event.tree_quiet_ms < settings.stalled_after_ms:
            return _clear_cause(state, "stalled")
    return state


def _clear_cause(state: State, cause: str) -> State:
    return replace(state, raised=state.raised - {cause}) if cause in state.raised else state


def _alerts(settings: Settings, state: State, event: Event) -> Iterator[tuple[str, Alert]]:
    """Yields each alert that fits the event, with its cause, the most specific first."""
    ctx = event.ctx
    match event:
        case TurnEnd():
            yield from _endings(state, event)
        case Interrupted():
            text = "The harness went away in mid-turn: it crashed, was closed or lost its connection."
            remedy = f"Unless `sidecar status` shows it running again, {how_to_restart(ctx)}."
            yield "failed", Alert(text, {"turn": ctx.turn}, "failed", remedy)
        case Gap() | ToolDone(unchecked=True):
            text = f"The daemon did not answer for a time in turn {ctx.turn}, and on_failure decided what ran."
            remedy = "It answers again. If this recurs, run `sidecar doctor`."
            yield "unchecked", Alert(text, {"turn": ctx.turn}, "unchecked", remedy)
        case Tick(activity="approval"):
            if min(event.quiet_ms, ctx.at - state.answered_at) >= settings.approval_after_ms:
                text = f"The agent has been waiting {span(event.quiet_ms)} for your answer or approval."
                remedy = f"Answer it in the session, or end the turn with {command_for(ctx, 'stop')}."
                yield "approval", Alert(text, {"waited_ms": event.quiet_ms}, "approval", remedy)
        # The parent of a subagent that waits for a person is quiet too.
        case Tick(activity="model" | "tool") if event.tree_quiet_ms >= settings.stalled_after_ms and not state.asking:
            text = (
                f"The turn seems stalled: nothing has happened for {span(event.quiet_ms)}, in a {event.activity} call."
            )
            remedy = f"End it with {command_for(ctx, 'stop')}, then {how_to_restart(ctx)}."
            yield "stalled", Alert(text, {"quiet_ms": event.quiet_ms}, "stalled", remedy)


def _endings(state: State, end: TurnEnd) -> Iterator[tuple[str, Alert]]:
    ctx = end.ctx
    # A cap raises its own alert, and whoever stopped a turn by hand knows of it.
    if end.stopped_by in (PERSON, quota.POLICY.name, night.POLICY.name) or (
        end.stopped_by == "spend" and "spend cap reached" in end.stop_text
    ):
        return
    if end.reason == "error" or end.stopped_by == resume.POLICY.name:
        yield "failed", _failure(end)
        return
    # A subagent's alert must not hide the end of the whole prompt.
    whose = "subagent's " if ctx.parent else ""
    undone = [each for each in state.undone if each.session == ctx.session]
    if undone and end.reason in ("completed", "stopped"):
        yield f"{whose}budget", _over_budget(ctx, len(undone), sum(each.files for each in undone))
    if end.stopped_by:
        yield f"{whose}stop", Alert(end.stop_text, {"policy": end.stopped_by}, "stop")  # its text says how to go on


def _failure(end: TurnEnd) -> Alert:
    cause = end.failure or "unknown"
    figures: Figures = {"cause": cause}
    if end.stop_text:
        return Alert(end.stop_text, figures, "failed")
    waited = f", after {span(end.waited_ms)} of waiting" if end.waited_ms else ""
    steps = " and ".join(filter(None, (REMEDIES.get(cause), how_to_restart(end.ctx))))
    return Alert(f"The turn failed ({cause}){waited}.", figures, "failed", f"To go on, {steps}.")


def _over_budget(ctx: Context, changes: int, files: int) -> Alert:
    who = "A subagent" if ctx.parent else "A turn"
    denied = f"{counted(changes, 'change')} to {counted(files, 'file')}"
    text = f"{who} ended with work undone: the change budget denied {denied}."
    if ctx.job:
        remedy = "To go on, run the job again with a higher limit, as in `sidecar exec --set budget.max_files=N`."
    else:
        grant = command_for(ctx, "allow", f"--files {files} --mutations {changes}")
        remedy = f"To go on, run {grant} and {how_to_restart(ctx)}. A goal's next round has a fresh budget by itself."
    return Alert(text, {"denied": changes, "files": files}, "budget", remedy)


def _events(settings: Settings) -> tuple[type[Event], ...]:
    return (ToolDone, ModelDone, TurnEnd, Interrupted, Gap, Granted, Tick) if settings.sends else ()


POLICY = Policy("notify", decide, Settings, State, _events, "prompt")
