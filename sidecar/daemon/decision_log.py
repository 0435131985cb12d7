"""Logs and counts what was committed: one line for each decision that matters."""

from collections import Counter
from collections.abc import Iterator

from policies.record import TurnRecord
from sidecar.engine.core import Judgement
from sidecar.logs import log
from sidecar.store.totals import NOTHING, Totals, by_model, cause_of

LABEL_SETS = 256
"""Of one metric. Bridges choose the names, so any further ones are counted together."""
OTHER = "other"


class DecisionLog:
    """Logs each committed judgement, and keeps the counters that the metrics read."""

    def __init__(self) -> None:
        self.questions = 0
        self.decisions: Counter[tuple[str, str]] = Counter()
        """By policy and command."""
        self.turns = self.unchecked = 0
        self.usage: dict[tuple[str, ...], Totals] = {}
        """By host, harness and model."""
        self.failures: dict[tuple[str, ...], Totals] = {}
        """By host, harness and cause."""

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
                host=d.host,
                harness=d.harness,
                session=d.session,
                turn=d.turn,
                **({"tool": d.tool, "call_id": d.call_id} if d.tool else {}),
                status=d.status,
                text=d.text,
            )
        for settled in changes.settled:
            if settled.status != "applied":
                where = {"host": settled.host, "session": settled.session, "turn": settled.turn}
                log.info("decision_unused", decisions=settled.decisions, status=settled.status, **where)
        for host, turn in changes.records:
            where = {"host": host, "harness": turn.harness, "session": turn.session, "turn": turn.turn}
            figures = {"ms": turn.total_ms, "calls": turn.tool_calls, "blocked": turn.blocked}
            marks = {"failure": turn.failure, "stopped_by": turn.stopped_by, "incomplete": turn.incomplete}
            log.info("turn", **where, reason=turn.reason, **figures, **{k: v for k, v in marks.items() if v})
            if turn.gap or turn.unchecked:
                log.warning("gap", **where, unchecked=turn.unchecked, lost_events=turn.lost_events)
        if changes.records:
            # An imported record was never counted here.
            self._count(changes.records, [turn for turn in changes.replaced if not (turn.imported or turn.from_log)])

    def _count(self, written: list[tuple[str, TurnRecord]], replaced: list[TurnRecord]) -> None:
        """Adds turn records to the metrics. A record that is written again counts only with what it adds."""
        self.turns += len(written) - len(replaced)
        self.unchecked += max(0, sum(turn.unchecked for _, turn in written) - sum(turn.unchecked for turn in replaced))
        earlier = [(turn.host, turn) for turn in replaced]
        _grow(self.usage, _usage(written), _usage(earlier))
        _grow(self.failures, _failures(written), _failures(earlier))


Labelled = Iterator[tuple[tuple[str, ...], Totals]]


def _usage(records: list[tuple[str, TurnRecord]]) -> Labelled:
    return (((host, turn.harness, model), share) for host, turn in records for model, share in by_model([turn]))


def _failures(records: list[tuple[str, TurnRecord]]) -> Labelled:
    return (((host, turn.harness, cause), Totals(turns=1)) for host, turn in records if (cause := cause_of(turn)))


def _grow(counters: dict[tuple[str, ...], Totals], added: Labelled, taken: Labelled) -> None:
    """Adds the net change to the counters. None ever falls, which Prometheus would read as a restart."""
    change: dict[tuple[str, ...], Totals] = {}
    for labels, part in (*added, *((labels, part.negated()) for labels, part in taken)):
        change[labels] = change.get(labels, NOTHING).plus(part)
    for labels, part in change.items():
        key = labels if labels in counters or len(counters) < LABEL_SETS else (OTHER,) * len(labels)
        counters[key] = counters.get(key, NOTHING).plus(Totals._make(max(0, figure) for figure in part))
