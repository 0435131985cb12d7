"""Picks the advice for a turn from its times, and holds the text and the effect of each kind of advice."""

from policies.facts import DAY_MS, AdviceKind

ACCEPT_MS = DAY_MS
MUTE_MS = 7 * DAY_MS

SUGGESTIONS: dict[AdviceKind, str] = {
    "empty": "Nothing was measured in this turn.",
    "retry": "There were retries or errors. Fix the cause before trying a failed call again.",
    "tool": "Tools took most of the time. Run slow commands in the background, or narrow them.",
    "model": "The model took most of the time. Use fewer steps, with several calls in each.",
    "idle": "Much of the time went to waiting, outside the model and the tools.",
    "balanced": "Nothing stands out, and there is nothing to change.",
}

EFFECTS: dict[AdviceKind, str] = {
    "retry": "a call that failed once is not retried unchanged",
    "tool": "commands that took 30 s or more must run in the background",
    "model": "the step gate is at most 8, and it denies",
}
"""What accepting does. The other kinds tighten nothing."""


def kind_for(total_ms: int, model_ms: int, tool_ms: int, troubles: int) -> AdviceKind:
    """Returns the kind of advice for a turn with these times. `troubles` counts retries and errors."""
    if total_ms <= 0:
        return "empty"
    if troubles:
        return "retry"
    if tool_ms * 100 >= total_ms * 50:
        return "tool"
    if model_ms * 100 >= total_ms * 60:
        return "model"
    if (total_ms - model_ms - tool_ms) * 100 >= total_ms * 30:
        return "idle"
    return "balanced"
