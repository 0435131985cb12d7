"""`[guards]`: the settings table that the step gate, the retry breaker and the slow-command block share."""

from typing import Annotated, Literal

from msgspec import Meta

from policies.commands import Action
from policies.policy import Positive, Table


class Settings(Table, frozen=True):
    """The keys of `[guards]`."""

    exempt: tuple[str, ...] = ("turn_cost", "ask_user_question", "todo_write", "send_message", "exit_plan_mode")
    """Tools that are neither counted nor denied. A harness may add its own, in `Traits.exempt`."""
    step_action: Action = "warn"
    step_gate: Positive = 8
    step_gate_mode: Literal["dynamic", "fixed"] = "dynamic"
    step_gate_floor: Positive = 4
    step_gate_ceil: Positive = 20
    step_gate_multiplier: Annotated[float, Meta(gt=0, le=100)] = 1.4
    step_gate_min_samples: Positive = 5
    step_gate_window_days: Annotated[int, Meta(ge=1, le=365)] = 7
    step_gate_work_turn_min: Positive = 3
    retry_action: Action = "deny"
    retry_gate: Positive = 2
    retry_match: Literal["call", "tool"] = "call"
    slow_action: Action = "deny"
    slow_learn_ms: Positive = 30_000
    slow_block_ms: Positive = 60_000

    def __post_init__(self) -> None:
        for high, low in (("step_gate_ceil", "step_gate_floor"), ("slow_block_ms", "slow_learn_ms")):
            if getattr(self, high) < getattr(self, low):
                raise ValueError(
                    f"{high} = {getattr(self, high)} is not allowed; use at least {low} ({getattr(self, low)})"
                )
