"""One verdict from many answers: `stop` beats `deny`, which beats `allow`, and a stop forbids a followup."""

from msgspec import Struct

from policies import commands, events
from sidecar.engine.worker import Said
from sidecar.protocol import wire
from sidecar.store.ledger import Decision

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
        """Call once the decisions have their ids."""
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
    host: str, event: events.Event, said: Said, *, act: bool, observing: bool, deny_on_failure: bool
) -> tuple[list[Decision], int]:
    """The decisions to record, and a followup's delay. Without `act` only alerts are kept."""
    ctx = event.ctx
    call = event.call if isinstance(event, events.ToolCall | events.ToolDone) else None
    stopped = any(isinstance(answer, commands.Stop) for _, answer in said)
    decisions, delay_ms = [], 0
    for worker, answer in said:
        if answer is None and deny_on_failure and worker.enabled and _deniable(event):
            answer = commands.Deny(FAILED.format(policy=worker.name), {"on_failure": "deny"})
        if not isinstance(answer, commands.Decision) or not (act or isinstance(answer, commands.Alert)):
            continue
        status = "observed" if observing else "issued"
        if isinstance(answer, commands.Skip | commands.Alert):
            status = "recorded"
        elif isinstance(answer, commands.Followup):
            status, delay_ms = ("overruled", 0) if stopped else (status, max(delay_ms, answer.delay_ms))
        decisions.append(
            Decision(
                *(ctx.at, host, ctx.session, ctx.turn, ctx.project),
                call_id=call.id if call else None,
                tool=call.tool if call else None,
                policy=worker.name,
                command=type(answer).__name__.lower(),
                text=answer.text,
                figures=answer.figures,
                settings=worker.settings_json,
                status=status,
            )
        )
    return decisions, delay_ms


def _deniable(event: events.Event) -> bool:
    return isinstance(event, events.ToolCall) and not event.call.exempt
