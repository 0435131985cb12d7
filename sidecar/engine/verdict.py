"""One verdict from many answers: `stop` beats `deny`, which beats `allow`, and a stop forbids a followup."""

from msgspec import Struct

from policies import commands, events
from sidecar.engine.worker import Answer
from sidecar.protocol import wire
from sidecar.store.decisions import Decision

FAILED = (
    "The {policy} policy of dsh-sidecar could not judge this call, and on_failure is deny. This call did not run. "
    "Tell the person; the daemon's log has the cause."
)


class Verdict(Struct, gc=False):
    """The decisions on one question that are to be carried out."""

    question: int
    decisions: list[Decision]
    delay_ms: int = 0

    def commands(self) -> list[wire.Command]:
        """Any notices, then the one command that is the verdict. Call it once the decisions have their ids."""
        if not self.decisions:
            return [wire.Command(self.question, "allow")]
        notices = [d for d in self.decisions if d.command == "notice"]
        out = [wire.Command(self.question, "notice", d.text, decisions=[d.id]) for d in notices]
        reasons = [d for d in self.decisions if d.command != "notice"]
        text, ids = "\n".join(d.text for d in reasons), [d.id for d in reasons]
        for kind in ("stop", "deny", "followup"):
            if any(d.command == kind for d in reasons):
                return [*out, wire.Command(self.question, kind, text, self.delay_ms, ids)]
        return [*out, wire.Command(self.question, "allow")]


def weigh(
    event: events.Event, answers: list[Answer], *, act: bool, observing: bool, deny_on_failure: bool
) -> tuple[list[Decision], int]:
    """The decisions to record, and a followup's delay. Without `act` only alerts are kept."""
    ctx = event.ctx
    call = event.call if isinstance(event, events.ToolCall | events.ToolDone) else None
    stopped = any(isinstance(answer.command, commands.Stop) for answer in answers)
    decisions, delay_ms = [], 0
    for worker, command in answers:
        if command is None and deny_on_failure and worker.enabled and _deniable(event):
            command = commands.Deny(FAILED.format(policy=worker.name), {"on_failure": "deny"})
        if not isinstance(command, commands.Decision) or not (act or isinstance(command, commands.Alert)):
            continue
        kind = type(command).__name__.lower()
        if kind == "stop" and call and kind not in ctx.origin.abilities:
            kind = "deny"  # the nearest that such a bridge can do
        status = _status(kind, ctx.origin, stopped=stopped, observing=observing)
        if isinstance(command, commands.Followup) and status == "issued":
            delay_ms = max(delay_ms, command.delay_ms)
        decisions.append(
            Decision(
                at=ctx.at,
                host=ctx.origin.host,
                harness=ctx.origin.harness,
                session=ctx.session,
                turn=ctx.turn,
                project=ctx.project,
                call_id=call.id if call else None,
                tool=call.tool if call else None,
                policy=worker.name,
                command=kind,
                text=command.text,
                figures=command.figures,
                settings=worker.settings_json,
                status=status,
            )
        )
    return decisions, delay_ms


def _status(kind: str, origin: events.Origin, *, stopped: bool, observing: bool) -> str:
    if kind in ("skip", "alert"):
        return "recorded"
    if kind == "followup" and stopped:
        return "overruled"
    if observing:
        return "observed"
    return "issued" if kind in origin.abilities else "unsupported"


def _deniable(event: events.Event) -> bool:
    return isinstance(event, events.ToolCall) and not event.call.exempt
