"""Defines `Facts`: what all sessions share, such as the step gate and the person's answers to advice."""

from typing import Literal

from msgspec import Struct

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS

AdviceKind = Literal["empty", "retry", "tool", "model", "idle", "balanced"]

ADVISED_GATE = 8
ADVISED_RETRY_GATE = 1
ADVISED_SLOW_BLOCK_MS = 30_000


class Gate(Struct, frozen=True, gc=False):
    limit: int = 8
    source: Literal["fixed", "default", "dynamic", "advice"] = "default"
    """`default` is the dynamic mode with too few samples."""
    samples: int = 0
    p80: int | None = None


class Night(Struct, frozen=True, gc=False, omit_defaults=True):
    """The latest `sidecar night`. The default stands for none."""

    since: int = 0
    until: int = 0
    money: int = 0
    """Its total, in billionths of a dollar. 0 is no limit, as it is for `week_percent`."""
    week_percent: float = 0
    ended: bool = False
    """Its summary was raised. `until` is then when it really ended."""

    @property
    def log_key(self) -> str:
        """The key of `Facts.spent_in_logs` for what was spent during it."""
        return f"night/{self.since}"

    def runs_at(self, at: int) -> bool:
        return at < self.until and not self.ended


class Facts(Struct, frozen=True, gc=False):
    gate: Gate = Gate()
    accepted: dict[str, int] = {}
    """For each kind of advice, when its acceptance lapses."""
    muted: dict[str, int] = {}
    spent_elsewhere: dict[str, int] = {}
    """What other daemons on the same database have counted: by day and month, and by `HOST/day` and `HOST/month`."""
    spent_in_logs: dict[str, int] = {}
    """What only the harnesses' logs told of, by `spend.Cap.log_key`."""
    night: Night = Night()

    @property
    def night_until(self) -> int:
        """When the running night ends. A provider's limit that resets before then is waited out."""
        return 0 if self.night.ended else self.night.until

    def is_accepted(self, kind: AdviceKind, at: int) -> bool:
        return at < self.accepted.get(kind, 0)

    def is_muted(self, kind: AdviceKind, at: int) -> bool:
        return at < self.muted.get(kind, 0)

    def gate_at(self, at: int) -> Gate:
        if self.is_accepted("model", at):
            return Gate(min(self.gate.limit, ADVISED_GATE), "advice", self.gate.samples, self.gate.p80)
        return self.gate
