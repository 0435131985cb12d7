"""Defines the commands that a policy may return. Their text is stored, so it must quote no content or command."""

from typing import Literal

from msgspec import Struct

from policies.events import Context, Grant, Scalar
from policies.record import TurnRecord

Action = Literal["deny", "warn", "off"]
Figures = dict[str, Scalar]


class Decision(Struct, frozen=True, gc=False):
    text: str
    figures: Figures = {}


class Deny(Decision, frozen=True):
    """Answers `ToolCall`: the call does not run, and the model reads `text`."""

    remedy: str = ""
    """How to lift the limit. Only the person reads it, so a command that does so belongs here and not in `text`."""


class Ask(Deny, frozen=True):
    """Answers `ToolCall`: the person is asked, and the call comes again with their `answer`, to this policy alone.

    Where nobody can be asked, it is the `Deny` that its other fields describe.
    """

    question: str = ""
    offer: Grant = Grant()
    """What the prompt is granted if the person allows it."""


class Notice(Decision, frozen=True):
    """Answers `ToolCall` or `Step`: the model reads `text` before its next step. Blocks nothing."""

    for_person: bool = False
    """The person is shown it too, where the harness would otherwise hide it."""


class Stop(Decision, frozen=True):
    """Answers any question: the turn ends, and the person reads `text`. So may the model, in a later turn."""

    remedy: str = ""
    """As for `Deny`."""


class Followup(Decision, frozen=True):
    """Answers `CutOff`: `text` starts a new turn."""

    delay_ms: int = 0


class Hold(Decision, frozen=True):
    """Answers `Step` or `ToolCall`: the harness shows `text`, waits and asks again. One that cannot is stopped."""

    delay_ms: int = 2000
    stop_text: str = ""
    """For a harness that cannot wait, if `text` would be untrue there."""
    stop_remedy: str = ""


class Retry(Decision, frozen=True):
    """Answers `ModelError`: the harness shows `text`, waits, and tries the request again in the same turn."""

    delay_ms: int = 0


class Skip(Decision, frozen=True):
    """Records why nothing was done. The harness never sees it."""


class Alert(Decision, frozen=True):
    """Logs a warning and records it. The harness never sees it."""

    topic: str = ""
    """If `[notify] on` lists it, the alert is sent to the person."""
    remedy: str = ""
    """What gets work going again."""
    title: str = ""
    """What happened, in a few words, where the topic's own title would not say it. It holds no foreign text."""


class Record(Struct, frozen=True, gc=False):
    """Writes a turn to the ledger, replacing an earlier record of that turn."""

    turn: TurnRecord


Command = Deny | Ask | Notice | Stop | Followup | Hold | Retry | Skip | Alert | Record
Commands = tuple[Command, ...]


def object_to(
    action: Action, finding: str, advice: str, figures: Figures, ctx: Context | None = None, *, remedy: str = ""
) -> Commands:
    """Returns a `Deny`, a `Notice` or nothing, as a guard's action asks. `ctx` tells whether a denial is enforced."""
    if action == "deny":
        effect = "This call did not run." if ctx is None or ctx.mode == "enforce" else "This call would not have run."
        return (Deny(f"{finding} {effect} {advice}".rstrip(), figures, remedy),)
    if action == "warn":
        return (Notice(f"{finding} {advice}", figures),)
    return ()
