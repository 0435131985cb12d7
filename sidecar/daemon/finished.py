"""Raises the alert `finished`, for a long prompt or a job that has ended."""

import asyncio
import shlex
from contextlib import suppress

from policies import watch
from policies.record import TurnRecord
from policies.units import counted, remember
from sidecar.daemon.own_alerts import own_decision, raising
from sidecar.daemon.runtime import Runtime
from sidecar.days import now_ms
from sidecar.engine.state import JobState, SessionState
from sidecar.protocol.recap import PromptDone
from sidecar.reports.prompts import read_prompts
from sidecar.reports.recap import total_of
from sidecar.reports.recap_text import figures
from sidecar.store import Store, StoreError
from sidecar.store.alerts import PendingAlert
from sidecar.store.history import Selection
from sidecar.store.keys import ENGINE, state_key

TOPIC = "finished"
SETTLE_MS = 10_000
"""A prompt has ended if no turn follows for this long. A goal's next round or a subagent's report may."""
TOLD_KEPT = 1024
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
    while True:
        turn = await runtime.ended_turns.get()
        long_ms = runtime.settings.table(watch.POLICY).finished_after_ms
        settle_ms = min(SETTLE_MS, long_ms)
        await asyncio.sleep(min(settle_ms, turn.at + settle_ms - now_ms()) / 1000)
        if (key := (turn.host, turn.root, turn.prompt)) not in told:
            with suppress(StoreError):  # the next frame reports it
                if await _tell_of_prompt(runtime, turn, long_ms):
                    told = remember(told, key, True, TOLD_KEPT)


async def _tell_of_prompt(runtime: Runtime, turn: TurnRecord, long_ms: int) -> bool:
    def read(store: Store) -> PromptDone | None:
        state = store.state.row(state_key("session", turn.host, turn.root)).get(ENGINE, SessionState)
        if not state.prompt_at or state.prompt != turn.prompt or turn.at - state.prompt_at < long_ms:
            return None
        for prompt in read_prompts(store, Selection(state.prompt_at, host=turn.host), now_ms()):
            last = prompt.last
            if (last.root, last.prompt, last.reason) == (turn.root, turn.prompt, "completed") and prompt.at <= turn.at:
                return None if prompt.ended_at_budget else prompt.line()  # that has had an alert of its own
        return None

    if line := await runtime.store.read(read):
        decision = own_decision(watch.POLICY.name, "alert", f"It {figures(line)}.", turn.host, line)
        await _raise(runtime, PendingAlert(decision, TOPIC, _how_to_look(line, line.changed_files)))
    return line is not None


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
    await _raise(runtime, PendingAlert(decision, TOPIC, remedy, JOB_TITLES.get(ending.outcome, "the job failed")))


def _how_to_look(line: PromptDone | None, files: int | None) -> str:
    if not (line and files):
        return "Nothing is needed."
    return f"In the project, `sidecar diff {shlex.quote(line.session)}` shows the changes."


async def _raise(runtime: Runtime, alert: PendingAlert) -> None:
    async with runtime.lock:
        await runtime.store.allot_ids([alert.decision])
        await runtime.commit(raising(alert))
