"""Applies a person's `stop`, `allow` or `pause` to a running session.

Each changes state in memory and adds to a judgement, which the caller commits.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import astuple

from policies import events
from policies.events import PERSON, Grant
from policies.units import counted, dollars, remember, to_usd
from sidecar.engine.sessions import GRANTS_KEPT, NO_GRANT, Session
from sidecar.engine.state import Halt
from sidecar.protocol import wire
from sidecar.store.alerts import PendingAlert
from sidecar.store.decisions import Decision
from sidecar.store.pause import Pause

if TYPE_CHECKING:
    from sidecar.engine.core import Engine, Judgement

STOPPED_WHEN_ASKED = "Stopped by a person, at dsh-sidecar's question. Send a new message to go on."
PERSON_ONLY = "person_only"
"""Stands for a policy's name where an agent was refused what only a person may do."""


async def stop(engine: Engine, session: Session, text: str, now: int, judgement: Judgement) -> None:
    """Ends every turn in the session's tree, and any that its prompts so far would begin."""
    decision = _decision(session, "stop", text, {}, now, "issued")
    await engine.store.allot_ids([decision])
    judgement.changes.decisions.append(decision)
    session.tree.halt = Halt(max(session.tree.prompts, session.state.prompt), text, decision.id)
    session.touch("tree")


async def grant(
    engine: Engine, sessions: list[Session], more: Grant, text: str, now: int, judgement: Judgement, *, ahead: bool
) -> None:
    """Raises the limits of the prompt that `sessions` share, and lifts a stop. `ahead` is for the next prompt."""
    first = sessions[0]
    tree, prompt = first.tree, first.state.prompt
    if ahead:
        tree.next_grant = _sum(tree.next_grant or NO_GRANT, more)
    else:
        tree.grants = remember(tree.grants, prompt, _sum(tree.grants.get(prompt, NO_GRANT), more), GRANTS_KEPT)
        tree.halt = None
    first.touch("tree")
    figures: dict[str, events.Scalar] = {
        "files": more.files,
        "mutations": more.mutations,
        "bytes": more.size,
        "usd": more.money / 10**9,
        "quota": more.quota > 0,
        "next_prompt": ahead,
    }
    judgement.changes.decisions.append(_decision(first, "grant", text, figures, now, "recorded"))
    told = [] if ahead else [(session, events.Granted(session.context(now))) for session in sessions]
    await engine.tell(told, judgement)


async def take_answer(engine: Engine, session: Session, call: wire.ToolCall, judgement: Judgement) -> None:
    """Carries out a person's answer to the open question about a call. A refusal is left to the policy that asked."""
    if not ((opened := session.state.calls.get(call.call)) and (offer := opened.offer)):
        return
    if call.answer == "allow":
        text = f"Granted this prompt {spelled(offer)} more."
        await grant(engine, [session], offer, text, call.at, judgement, ahead=False)
    elif call.answer == "stop":
        await stop(engine, session, STOPPED_WHEN_ASKED, call.at, judgement)


def spelled(more: Grant) -> str:
    """Words a grant, as `12 files, 24 mutations and $1.00`."""
    counts = ((more.files, "file"), (more.mutations, "mutation"), (more.size, "byte"))
    *first, last = [counted(*count) for count in counts if count[0]] + [dollars(to_usd(more.money))] * (
        more.money > 0 or not any(count for count, _ in counts)
    )
    return f"{', '.join(first)} and {last}" if first else last


def _sum(first: Grant, second: Grant) -> Grant:
    return Grant(*map(sum, zip(astuple(first), astuple(second), strict=True)))


def pause(session: Session, new: Pause, now: int, judgement: Judgement) -> None:
    """Pauses the guards for the session and its subagents. `Pause()` ends the pause."""
    session.tree.pause = new if new.paused else None
    command = "pause" if new.paused else "unpause"
    lifted = "its guards are lifted, and its spend caps kept" if new.keep_caps else "its guards and caps are lifted"
    text = f"Paused this session: {lifted}." if new.paused else "Ended this session's pause."
    judgement.changes.decisions.append(_decision(session, command, text, {"keep_caps": new.keep_caps}, now, "recorded"))
    session.touch("tree")


def report_refusal(session: Session, text: str, remedy: str, now: int, judgement: Judgement) -> None:
    """Records that an agent may not loosen a guard, and has the person told. The model reads `text` too."""
    state, decision = session.state, _decision(session, "alert", text, {}, now, "recorded")
    decision.policy = PERSON_ONLY
    judgement.changes.decisions.append(decision)
    if state.refusal_turn != state.turn and "refused" in session.profile.rules.settings.alert_topics():
        judgement.changes.alerts.append(PendingAlert(decision, "refused", remedy))
    state.notice, state.refusal_turn = text, state.turn
    session.touch("session")


def _decision(
    session: Session, command: str, text: str, figures: dict[str, events.Scalar], now: int, status: str
) -> Decision:
    return Decision(
        at=now,
        host=session.host,
        harness=session.profile.origin.harness,
        session=session.id,
        turn=session.state.turn,
        project=session.state.project,
        call_id=None,
        tool=None,
        policy=PERSON,
        command=command,
        text=text,
        figures={name: value for name, value in figures.items() if value},
        settings=msgspec.Raw(b"{}"),
        status=status,
    )
