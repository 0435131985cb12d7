"""Lists the built-in policies, in the order in which their reasons are given."""

from typing import Any

from policies import (
    budget,
    continuation,
    discard,
    job,
    loop,
    meter,
    night,
    progress,
    prompt_files,
    quota,
    resume,
    spend,
    stop,
    watch,
)
from policies.guards import retry, slow, step_gate
from policies.policy import Policy

BUILT_IN: tuple[Policy[Any, Any], ...] = (
    continuation.POLICY,
    budget.POLICY,
    discard.POLICY,
    step_gate.POLICY,
    retry.POLICY,
    slow.POLICY,
    loop.POLICY,
    stop.POLICY,
    progress.POLICY,
    *spend.POLICIES.values(),
    night.POLICY,
    quota.POLICY,
    resume.POLICY,
    meter.POLICY,
    prompt_files.POLICY,
    job.POLICY,
    watch.POLICY,
)
