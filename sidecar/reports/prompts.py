"""Gathers the ledger's turns, and the turns that still run, into prompts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import msgspec

from policies import budget, meter, prompt_files
from policies.events import PERSON, Context, Origin
from policies.facts import DAY_MS
from policies.record import TurnRecord
from policies.units import to_usd
from sidecar.days import iso
from sidecar.engine.state import JobState, SessionState
from sidecar.harnesses import TRAITS
from sidecar.protocol.checks import JobEnding
from sidecar.protocol.recap import PromptDone
from sidecar.reports.words import CAUSES
from sidecar.store import Store
from sidecar.store.decisions import Decision
from sidecar.store.history import FIRST, Selection
from sidecar.store.keys import ENGINE, prompt_key, state_key
from sidecar.store.totals import known_cost

RUNNING = {"running": "running", "resuming": "waiting to resume", "held": "held", "approval": "waiting for you"}
"""The endings of a prompt that has not ended. Of its sessions' endings, the latest in this list counts."""
OUTCOMES = RUNNING | {
    "completed": "finished",
    "aborted": "cancelled",
    "max-tokens": "cut off",
    "error": "failed",
    "refusal": "refused by the model",
}
STOPPERS = {
    PERSON: "by you",
    "spend": "at a spend cap",
    "night": "at the night's total",
    "quota": "at the quota",
    "resume": "at the provider's limit",
    "stop": "in a loop",
    "progress": "with no progress",
}
DECISIONS = ("alert", "deny", "ask", "stop", "hold", "grant")
FOLLOWED_MS = 2 * DAY_MS
"""How far past the end of the selected time a prompt is followed. An old day is thus read without all later ones."""


@dataclass
class Prompt:
    """The sums of one prompt's turns."""

    last: TurnRecord
    """The turn that says how it ended: the root session's latest, unless another still runs."""
    started_at: int
    at: int = 0
    worked: Counter[str] = field(default_factory=Counter)
    """By session."""
    sums: Counter[str] = field(default_factory=Counter)
    week_percent: float | None = None
    files: int | None = None
    decisions: dict[str, Decision] = field(default_factory=dict)
    """The latest of each kind, by `kind_of`."""
    followed: bool = False
    """Its session has had a later prompt."""
    job_ending: JobEnding | None = None

    def add(self, turn: TurnRecord) -> None:
        self.last = max(turn, self.last, key=_weight)
        self.started_at, self.at = min(self.started_at, turn.started_at), max(self.at, turn.at)
        self.worked[turn.session] += turn.model_ms + turn.tool_ms
        self.sums.update(
            turns=1,
            cost=known_cost(turn),
            tokens=turn.tokens.total,
            continuations=int(turn.continued),
            resumes=turn.resumes,
            denials=turn.blocked,
            estimated=turn.estimated,
            unpriced=turn.cost_usd is None,
            incomplete=turn.incomplete,
            unchecked=turn.unchecked,
        )
        if turn.week_percent is not None:
            self.week_percent = round((self.week_percent or 0) + turn.week_percent, 2)
        if turn.changed_files is not None:
            self.files = (self.files or 0) + turn.changed_files

    @property
    def ended_at_budget(self) -> bool:
        """Whether the agent said that it was done after a denial by the change budget, which no grant has followed."""
        denial, grant = self.decisions.get(f"{budget.POLICY.name}/deny"), self.decisions.get("grant")
        passed = self.job_ending and self.job_ending.check == "passed"
        return bool(self.last.reason == "completed" and denial and not (passed or (grant and grant.id > denial.id)))

    @property
    def outcome(self) -> str:
        last, job = self.last, self.job_ending
        if last.stopped_by:
            return f"stopped {STOPPERS.get(last.stopped_by) or f'by {last.stopped_by}'}"
        if last.reason == "error" and last.failure:
            return f"failed: {CAUSES.get(last.failure, last.failure)}"
        if last.reason == "completed" and job and job.check in ("passed", "failed"):
            return "finished, check passed" if job.check == "passed" else "unfinished, check failed"
        return "ended at the change budget" if self.ended_at_budget else OUTCOMES.get(last.reason, last.reason)

    def line(self) -> PromptDone:
        last, sums, elapsed = self.last, self.sums, max(0, self.at - self.started_at)
        worked = min(elapsed, max(self.worked.values()))  # a subagent works within its parent's time, or past it
        return PromptDone(
            session=last.root,
            prompt=last.prompt,
            host=last.host,
            harness=last.harness,
            project=last.project,
            started_at=iso(self.started_at),
            ending=last.reason,
            outcome=self.outcome,
            worked_ms=worked,
            waited_ms=elapsed - worked,
            cost_usd=to_usd(sums["cost"]),
            tokens=sums["tokens"],
            week_percent=self.week_percent,
            changed_files=self.files,
            turns=sums["turns"],
            continuations=sums["continuations"],
            resumes=sums["resumes"],
            denials=sums["denials"],
            stopped_by=last.stopped_by,
            failure=last.failure,
            estimated=sums["estimated"] > 0,
            unpriced=sums["unpriced"] > 0,
            incomplete=sums["incomplete"] > 0,
            job=last.job,
            job_ending=self.job_ending,
        )


def _weight(turn: TurnRecord) -> tuple[int, bool, int]:
    return [*RUNNING].index(turn.reason) if turn.reason in RUNNING else -1, turn.parent is None, turn.at


def kind_of(decision: Decision) -> str:
    """Returns `damage` for one that names something to undo, `POLICY/COMMAND` for a refusal, or else its command."""
    if decision.command == "alert" and decision.figures.get("undo"):
        return f"damage/{decision.policy}"
    return f"{decision.policy}/{decision.command}" if decision.command in ("deny", "alert") else decision.command


def read_prompts(store: Store, selection: Selection, now: int) -> list[Prompt]:
    """Returns the prompts that worked in the selected time, oldest first. One that went on past its end is whole."""
    onwards = replace(selection, until=selection.until and selection.until + FOLLOWED_MS)
    prompts, of_turn = dict[tuple[str, str, int], Prompt](), {}
    for turn in read_turns(store, onwards, now):
        prompt = prompts.setdefault((turn.host, turn.root, turn.prompt), Prompt(turn, turn.started_at))
        prompt.add(turn)
        of_turn[turn.host, turn.session, turn.turn] = prompt
    ordered = sorted(prompts.values(), key=lambda prompt: prompt.started_at)
    since, after = ordered[0].started_at if ordered else now, FIRST
    while page := store.history.page_of_decisions(replace(onwards, since=since, commands=DECISIONS), after):
        for _, decision in page:
            if (found := of_turn.get((decision.host, decision.session, decision.turn))) and _took_effect(decision):
                found.decisions[kind_of(decision)] = decision
        after = page[-1][0]
    latest = {(prompt.last.host, prompt.last.root): prompt for prompt in ordered}
    chosen = [prompt for prompt in ordered if selection.until is None or prompt.started_at < selection.until]
    last_of_job = {prompt.last.job: prompt for prompt in ordered}
    for prompt in chosen:
        last = prompt.last
        prompt.followed = latest[last.host, last.root] is not prompt
        if last.job and last_of_job[last.job] is prompt:
            prompt.job_ending = store.state.row(state_key("job", last.host, last.job)).get(ENGINE, JobState).ending
        if prompt.files and prompt.sums["turns"] > 1:  # several turns may have changed one file
            row = store.state.row(prompt_key(last.host, last.root, last.prompt))
            distinct = row.get(prompt_files.POLICY.name, prompt_files.State).count
            prompt.files = min(prompt.files, distinct or prompt.files)
    return chosen


def _took_effect(decision: Decision) -> bool:
    return decision.status in ("issued", "applied", "recorded")


def read_turns(store: Store, selection: Selection, now: int) -> Iterator[TurnRecord]:
    """Yields the ledger's turns, and then those that run. One that ends meanwhile is yielded once."""
    running = {(turn.host, turn.session, turn.started_at): turn for turn in _running(store, selection, now)}
    for turn in store.history.turns(selection):
        key = turn.host, turn.session, turn.started_at
        if key in running and turn.reason == "interrupted":  # its harness has come back
            continue
        running.pop(key, None)
        yield turn if turn.root else msgspec.structs.replace(turn, root=turn.session)
    yield from running.values()


def _running(store: Store, selection: Selection, now: int) -> Iterator[TurnRecord]:
    """Yields a record of each running turn so far. Its reason is a key of `RUNNING`."""
    for host, session, _ in store.running.all():
        if selection.host not in (None, host):
            continue
        row = store.state.row(state_key("session", host, session))
        state, metered = row.get(ENGINE, SessionState), row.get(meter.POLICY.name, meter.State)
        in_tree = not selection.sessions or session in selection.sessions or state.root in selection.sessions
        if not metered.turn or metered.reason or not in_tree:
            continue
        ctx = Context(
            session=session,
            parent=state.parent,
            project=state.project,
            origin=Origin(host, state.harness or next(iter(TRAITS))),
            root=state.root or session,
            prompt=state.prompt,
            job=state.job,
        )
        turn = meter.record(metered, ctx, state.activity if state.activity in RUNNING else "running")
        under_way = max(0, now - state.at) if turn.reason == "running" else 0
        if _is_selected(turn, selection):
            yield msgspec.structs.replace(turn, at=max(now, turn.at), tool_ms=turn.tool_ms + under_way)


def _is_selected(turn: TurnRecord, selection: Selection) -> bool:
    in_project = not selection.projects or turn.project in selection.projects
    used_model = selection.model in (None, *(use.model for use in turn.models))
    return in_project and used_model and selection.harness in (None, turn.harness)
