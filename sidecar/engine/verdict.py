"""Combines the policies' answers into one verdict. `stop` beats `deny`, then come a wait, `ask` and `allow`."""

from typing import Any

from msgspec import Struct

from policies import commands, events
from sidecar.engine.worker import Answer
from sidecar.protocol import wire
from sidecar.store import Changes
from sidecar.store.alerts import PendingAlert
from sidecar.store.decisions import Decision
from sidecar.store.pause import Pause

STRONGEST_FIRST = ("stop", "deny", "hold", "ask", "retry", "followup")
FAILED = (
    "The {policy} policy of dsh-sidecar could not judge this call, and on_failure is deny. This call did not run. "
    "Tell the person; the daemon's log has the cause."
)
REFUSED = " The settings file was refused, so what was last saved there is not in force: {cause}"


class Verdict(Struct, gc=False):
    """What is to be carried out on one question."""

    question: int
    command: Any = "allow"
    reasons: list[Decision] = []
    notices: list[tuple[Decision, bool]] = []
    """Each with whether it is for the person too."""
    delay_ms: int = 0
    text: str = ""
    remedy: str = ""
    """For the person alone, since the model may read `text`."""
    told: str = ""
    """A notice that is no policy's, and that the person sees too."""
    paths: list[str] = []
    settings: dict[str, Any] = {}
    offer: events.Grant | None = None
    """With `ask`: what the person's consent grants."""
    clears_step: bool = False

    def commands(self) -> list[wire.Command]:
        """Returns any notices, then the verdict's command. Call it once the decisions have their ids."""
        out = [wire.Command(self.question, "notice", d.text, decisions=[d.id], show=show) for d, show in self.notices]
        if self.told:
            out.append(wire.Command(self.question, "notice", self.told, show=True))
        ids = [d.id for d in self.reasons if d.id]
        last = wire.Command(self.question, self.command, self.text, self.delay_ms, ids)
        last.paths, last.settings, last.remedy = self.paths, self.settings, self.remedy
        last.clears_step = self.clears_step
        return [*out, last]


class CombineRules(Struct, gc=False):
    """How the answers to one event are treated."""

    acts: bool
    """False for a question that the harness no longer waits for. Only alerts are kept then."""
    pause: Pause | None
    deny_on_failure: bool
    held: bool
    """The question is asked again in a hold, which is on record already."""
    topics: frozenset[str]
    """The alerts that go to the person."""
    settings_error: str


def combine(
    event: events.Event, answers: list[Answer], how: CombineRules, changes: Changes, verdict: Verdict
) -> list[str]:
    """Adds the decisions to `changes` and fills in the verdict. Returns the policies that denied, or would have."""
    ctx = event.ctx
    given: list[tuple[Decision, commands.Decision]] = []
    for bound, said in answers:
        if said is None and how.deny_on_failure and bound.enabled and _deniable(event):
            said = commands.Deny(FAILED.format(policy=bound.worker.name), {"on_failure": "deny"})
        if isinstance(said, commands.Record):
            changes.records.append((ctx.origin.host, said.turn))
        elif said is not None:
            lifted = how.pause and not (how.pause.keep_caps and bound.worker.policy.is_cap)
            if isinstance(said, commands.Alert) or (how.acts and not lifted):
                given.append((_decision(event, bound.worker.name, bound.settings_json, said), said))
    issued = {decision.command for decision, _ in given if decision.status in ("issued", "observed")}
    winner = next((kind for kind in STRONGEST_FIRST if kind in issued), None)
    texts, remedies = [], []
    for decision, command in given:
        if decision.command in STRONGEST_FIRST[2:] and decision.command in issued and decision.command != winner:
            decision.status = "overruled"
        if decision.command in ("stop", "hold") and how.settings_error:
            decision.text += REFUSED.format(cause=how.settings_error)
        text, remedy = decision.text, _remedy(decision, command)
        decision.text = f"{text} {remedy}" if remedy else text
        if not (how.held and decision.command == "hold"):
            changes.decisions.append(decision)
        if isinstance(command, commands.Alert) and command.topic in how.topics:
            changes.alerts.append(PendingAlert(decision, command.topic, command.remedy, command.title))
        if decision.status != "issued":
            continue
        if isinstance(command, commands.Notice):
            verdict.notices.append((decision, command.for_person))
        else:
            verdict.command = winner
            verdict.reasons.append(decision)
            texts.append(text)
            remedies.append(remedy)
            if isinstance(command, commands.Ask) and winner == "ask":
                verdict.offer = command.offer
            if decision.command == winner and winner != "stop":
                verdict.delay_ms = max(verdict.delay_ms, getattr(command, "delay_ms", 0))
    verdict.text, verdict.remedy = "\n".join(texts), "\n".join(f"dsh-sidecar: {each}" for each in remedies if each)
    return [decision.policy for decision, _ in given if decision.command in ("deny", "stop")]


def _decision(event: events.Event, policy: str, settings: Any, command: commands.Decision) -> Decision:
    ctx, kind, text = event.ctx, type(command).__name__.lower(), command.text
    call = event.call if isinstance(event, events.ToolCall | events.ToolDone) else None
    abilities = ctx.origin.abilities
    # A bridge gets the nearest thing that it can do.
    if isinstance(command, commands.Hold) and "hold" not in abilities:
        kind, text = "stop", command.stop_text or text
    if isinstance(command, commands.Ask):
        can_ask = "ask" in abilities and ctx.mode == "enforce" and not ctx.job
        kind, text = ("ask", command.question or text) if can_ask else ("deny", text)
    if kind == "stop" and call and "stop" not in abilities:
        kind = "deny"
    if kind in ("skip", "alert"):
        status = "recorded"
    else:
        status = "observed" if ctx.mode == "observe" else "issued" if kind in abilities else "unsupported"
    return Decision(
        at=ctx.at,
        host=ctx.origin.host,
        harness=ctx.origin.harness,
        session=ctx.session,
        turn=ctx.turn,
        project=ctx.project,
        call_id=call.id if call else None,
        tool=call.tool if call else None,
        policy=policy,
        command=kind,
        text=text,
        figures=command.figures,
        settings=settings,
        status=status,
    )


def _remedy(decision: Decision, command: commands.Decision) -> str:
    """Returns the way to lift a limit that goes with a denial or a stop. A hold's own text has it."""
    if isinstance(command, commands.Hold):
        return "" if decision.command == "hold" else command.stop_remedy
    return command.remedy if isinstance(command, commands.Deny | commands.Stop) and decision.command != "ask" else ""


def _deniable(event: events.Event) -> bool:
    return isinstance(event, events.ToolCall) and not event.call.exempt
