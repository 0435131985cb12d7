"""Logs and counts what was committed: one line for each decision that matters."""

from collections import Counter

import structlog

from sidecar.engine.core import Judgement

log = structlog.get_logger()


class DecisionLog:
    def __init__(self) -> None:
        self.questions = 0
        self.decisions: Counter[tuple[str, str]] = Counter()
        """By policy and command."""
        self.turns = self.unchecked = 0

    def note(self, judgement: Judgement) -> None:
        changes = judgement.changes
        self.questions += sum(map(len, judgement.verdicts.values()))
        for d in changes.decisions:
            self.decisions[d.policy, d.command] += 1
            (log.warning if d.command in ("alert", "stop") else log.info)(
                "decision",
                command=d.command,
                policy=d.policy,
                decision=d.id,
                session=d.session,
                turn=d.turn,
                **({"tool": d.tool, "call_id": d.call_id} if d.tool else {}),
                status=d.status,
                text=d.text,
            )
        for settled in changes.settled:
            if settled.status != "applied":
                where = {"session": settled.session, "turn": settled.turn}
                log.info("decision_unused", decisions=settled.decisions, status=settled.status, **where)
        for _, turn in changes.records:
            self.turns += 1
            self.unchecked += turn.unchecked
            where = {"session": turn.session, "turn": turn.turn}
            log.info("turn", **where, reason=turn.reason, ms=turn.total_ms, calls=turn.tool_calls, blocked=turn.blocked)
            if turn.gap or turn.unchecked:
                log.warning("gap", **where, unchecked=turn.unchecked, lost_events=turn.lost_events)
