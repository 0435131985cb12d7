"""Works out a finished job's exit status, its closing line and its JSON summary."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from policies import budget, night, quota, resume, spend
from policies.units import counted, dollars
from sidecar.protocol.checks import CheckVerdict, JobEnding
from sidecar.protocol.live import JobSummary

FAILED, AT_CAP, GUARDED, CUT_OFF, UNGUARDED, UNFINISHED = 1, 90, 91, 92, 93, 94
OUTCOMES = {
    FAILED: "failed",
    AT_CAP: "cap",
    GUARDED: "guard",
    CUT_OFF: "cut_off",
    UNGUARDED: "unguarded",
    UNFINISHED: "unfinished",
}
BAD_ENDINGS = {
    "error": "failed",
    "stopped": "was stopped",
    "aborted": "was cancelled",
    "interrupted": "was interrupted",
    "blocked": "was blocked",
    "refusal": "was refused by the model",
}
"""The endings that fail a job whatever its command says: a harness may exit with 0 after one, and so may a script."""
CAPS = spend.POLICIES["job"].name


class CheckOutcome(NamedTuple):
    """How far the rounds of `--check` have come."""

    rounds: int
    fault: str
    """What was wrong in the latest round. It completes "the check ..."."""
    settled: bool
    """No agent has worked since that round."""

    @property
    def verdict(self) -> CheckVerdict:
        return "failed" if self.fault else "passed" if self.settled else "not_run"


@dataclass(frozen=True)
class Ending:
    job: str
    command_status: int
    summary: JobSummary | None
    """None if the daemon could not be asked."""
    unguarded: str
    """Why some of the job ran unguarded, as its own side saw it."""
    capped: bool = False
    refused: str = ""
    """Why a run that a script started was refused."""
    check: CheckOutcome | None = None

    @property
    def ended_by_itself(self) -> bool:
        """Whether the command has succeeded and nothing has cut its work short, so that a check can tell."""
        summary = self.summary or JobSummary()
        return not (self.command_status or summary.stops or summary.ending in (*BAD_ENDINGS, "max-tokens"))

    def _why_unguarded(self) -> str:
        if self.unguarded or self.summary is None or self.summary.unguarded:
            return self.unguarded or "a pause, observe mode or an outage"
        if self.capped and self.summary.unpriced:
            return "its cap cannot count a model with no price; add one under [prices.models]"
        return ""

    def cause(self) -> tuple[int, str]:
        """Returns the exit status, and the reason if that status is not the command's own."""
        summary = self.summary or JobSummary()
        if CAPS in summary.stops:
            return AT_CAP, "it was stopped at a spend cap"
        if night.POLICY.name in summary.stops:
            return AT_CAP, "it was stopped at the night's total"
        if quota.POLICY.name in summary.stops:
            return AT_CAP, "it was stopped at the quota of a usage window"
        # A provider that asks for too long a wait has failed the job; no guard has.
        if guards := sorted(summary.stops.keys() - {resume.POLICY.name}):
            return GUARDED, f"it was stopped by {', '.join(guards)}"
        if budget.POLICY.name in summary.denials:
            raising = "raise max_files, max_mutations or max_bytes, as in `--set budget.max_files=N`"
            return GUARDED, f"the change budget denied some of its work; {raising}"
        if summary.ending == "max-tokens":
            return CUT_OFF, "the reply is still cut off"
        if self.check and self.check.settled and self.check.fault:
            return UNFINISHED, f"the work is unfinished, since the check {self.check.fault}"
        if why := self._why_unguarded():
            return UNGUARDED, f"some of it ran unguarded ({why})"
        if self.refused:
            return UNGUARDED, f"one of its runs was refused ({self.refused})"
        if not self.command_status and summary.ending in BAD_ENDINGS:
            return FAILED, f"its last turn {BAD_ENDINGS[summary.ending]}"
        return self.command_status, ""

    def line(self) -> str:
        status, reason = self.cause()
        parts = [*_figures(self.summary)] if self.summary else ["cost unknown"]
        if self.check:
            verdict, rounds = self.check.verdict, self.check.rounds
            parts.append("check not run" if verdict == "not_run" else f"check {verdict} in round {rounds}")
        return f"{', '.join(parts)}; exit {status}{reason and ': '}{reason}."

    def record(self) -> JobEnding:
        """Returns what the store keeps of the ending. It has neither the check's command nor its output."""
        status, reason = self.cause()
        outcome = OUTCOMES[status] if reason else "ok" if status == 0 else "failed"
        return JobEnding(
            outcome, status, self.check.verdict if self.check else None, self.check.rounds if self.check else 0
        )

    def fields(self) -> dict[str, Any]:
        summary = self.summary or JobSummary(incomplete=True)
        fields: dict[str, Any] = msgspec.to_builtins(summary, builtin_types=(Decimal,))
        del fields["running"], fields["alertsWaiting"]
        known = self.summary is not None and not self.summary.unpriced
        return (
            {"job": self.job}
            | fields
            | {
                "costUsd": fields["costUsd"] if known else None,
                "knownCostUsd": fields["costUsd"],
                "unguarded": bool(self._why_unguarded()),
                "commandStatus": self.command_status,
            }
            | dict(msgspec.to_builtins(self.record()))
        )


def _figures(summary: JobSummary) -> list[str]:
    doubts = (
        summary.unpriced and "plus a model with no price",
        summary.estimated and "in part estimated",
        summary.incomplete and "may be short",
    )
    noted = ", ".join(str(doubt) for doubt in doubts if doubt)
    by_policy = ", ".join(f"{policy} {calls}" for policy, calls in summary.denials.items())
    return [
        f"about {dollars(summary.cost_usd)}{noted and f' ({noted})'}",
        counted(summary.turns, "turn"),
        counted(summary.tokens, "token"),
        f"denials: {by_policy}" if by_policy else "no denials",
        *([f"failed with {summary.failure}"] if summary.failure and not summary.stops else []),
        *([f"{counted(summary.alerts_waiting, 'alert')} not delivered yet"] if summary.alerts_waiting else []),
    ]
