"""Raises the alert `finished`, for a long prompt or a job that has ended."""

import asyncio
import shlex

from policies import watch
from policies.units import counted, remember
from sidecar.daemon.ended_prompts import TOPIC, Ended
from sidecar.daemon.own_alerts import own_decision, raising
from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms, steady_ms
from sidecar.engine.core import Judgement
from sidecar.engine.state import JobState, SessionState
from sidecar.protocol.recap import PromptDone
from sidecar.reports.prompts import read_prompts
from sidecar.reports.recap import total_of
from sidecar.reports.recap_text import figures
from sidecar.store import Store, StoreError
from sidecar.store.alerts import PendingAlert
from sidecar.store.history import Selection
from sidecar.store.keys import ENGINE, state_key

SETTLE_MS = 10_000
"""A prompt has ended if no turn follows for this long. A goal's next round or a subagent's report may."""
TOLD_KEPT = 1024
RETRY_S = 5
JOB_TITLES = {
    "ok": "the job is finished",
    "cap": "the job ended at a cap",
    "guard": "a guard ended the job",
    "cut_off": "the job was cut off",
    "unguarded": "the job ended, in part unguarded",
    "unfinished": "the job is unfinished",
}


async def keep_telling(runtime: Runtime) -> None:
    told: dict[tuple[str, str, int], bool] = {}
    started = steady_ms()
    while True:
        try:
            ended = await _next_ended(runtime)
            settle_ms = min(SETTLE_MS, runtime.settings.table(watch.POLICY).finished_after_ms)
            # A turn that followed while the daemon was away needs time to be heard of.
            passed_ms = min(max(0, now_ms() - ended.at), steady_ms() - started)
            await asyncio.sleep((settle_ms - passed_ms) / 1000)
            key = ended.host, ended.root, ended.prompt
            alert = None if key in told else await _alert_for(runtime, ended)
            await _commit(runtime, alert, ended)
            told = remember(told, key, True, TOLD_KEPT) if alert else told
        except StoreError:  # the next frame reports it
            await asyncio.sleep(RETRY_S)


async def _next_ended(runtime: Runtime) -> Ended:
    while True:
        async with runtime.lock:
            runtime.ended_prompts.added.clear()
            if waiting := await runtime.ended_prompts.all():
                return waiting[0]
        await runtime.ended_prompts.added.wait()


async def _alert_for(runtime: Runtime, ended: Ended) -> PendingAlert | None:
    def read(store: Store) -> PromptDone | None:
        state = store.state.row(state_key("session", ended.host, ended.root)).get(ENGINE, SessionState)
        if not state.prompt_at or state.prompt != ended.prompt:
            return None
        for prompt in read_prompts(store, Selection(state.prompt_at, host=ended.host), now_ms()):
            last = prompt.last
            if (last.root, last.prompt, last.reason) == (
                ended.root,
                ended.prompt,
                "completed",
            ) and prompt.at <= ended.at:
                return None if prompt.ended_at_budget else prompt.line()  # that has had an alert of its own
        return None

    if not (line := await runtime.store.read(read)):
        return None
    decision = own_decision(watch.POLICY.name, "alert", f"It {figures(line)}.", ended.host, line)
    return PendingAlert(decision, TOPIC, _how_to_look(line, line.changed_files))


async def tell_of_job(runtime: Runtime, host: str, job: str, state: JobState) -> None:
    if TOPIC not in runtime.settings.alert_topics() or not (ending := state.ending):
        return
    since = state.started_at or state.ended_at
    prompts = await runtime.store.read(lambda store: read_prompts(store, Selection(since, host=host), now_ms()))
    lines = [prompt.line() for prompt in prompts if prompt.last.job == job]
    total, last = total_of(lines, since, state.ended_at), lines[-1] if lines else None
    checks = {
        "passed": f"Its check passed in round {ending.rounds}.",
        "failed": f"Its check still failed after {counted(ending.rounds, 'round')}.",
    }
    sentences = (
        checks.get(ending.check or "", ""),
        f"It exited with {ending.exit_status}." if ending.exit_status else "",
        f"It {figures(total)}." if lines else "No agent worked in it.",
    )
    decision = own_decision(watch.POLICY.name, "alert", " ".join(filter(None, sentences)), host, last)
    remedy = "`sidecar summary` says what to do." if ending.exit_status else _how_to_look(last, total.changed_files)
    await _commit(runtime, PendingAlert(decision, TOPIC, remedy, JOB_TITLES.get(ending.outcome, "the job failed")))


def _how_to_look(line: PromptDone | None, files: int | None) -> str:
    if not (line and files):
        return "Nothing is needed."
    return f"In the project, `sidecar diff {shlex.quote(line.session)}` shows the changes."


async def _commit(runtime: Runtime, alert: PendingAlert | None, ended: Ended | None = None) -> None:
    """Raises the alert, and takes the prompt off the list, in one transaction."""
    judgement = raising(alert) if alert else Judgement()
    async with runtime.lock:
        await runtime.store.allot_ids(judgement.changes.decisions)
        if ended:
            await runtime.ended_prompts.remove(ended)
        await runtime.commit(judgement)
