"""Finds the session that a bare `sidecar allow` or `sidecar stop` means."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from policies.facts import DAY_MS
from policies.units import span
from sidecar.cli.questions import at_terminal, choose
from sidecar.client import tell
from sidecar.errors import SidecarError
from sidecar.harnesses import TITLES
from sidecar.paths import locate
from sidecar.protocol.live import Present, RunningPrompt
from sidecar.reports.history import History, open_history
from sidecar.reports.words import project_name, short
from sidecar.store.decisions import Decision
from sidecar.store.sums import TAKEN
from sidecar.terminal import plain

LIMITS = {"budget": "the change budget", "spend": "a spend cap", "quota": "the quota", "night": "the night's total"}
"""The policies that a grant gets past, or for which `allow` names the way."""


class Candidate(NamedTuple):
    session: str
    harness: str
    project: str
    remark: str

    def __str__(self) -> str:
        where = f"{TITLES.get(self.harness, self.harness)} in {project_name(self.project) or 'no project'}"
        return f"{short(self.session)}  {where}, {self.remark}"


def session_to_stop(config: Path | None) -> str | None:
    """Returns the running session, or the person's choice among several. None if nothing is running."""
    running = {each.session: _candidate(each, f"running for {span(each.age_ms)}") for each in _running(config)}
    return _pick([*running.values()], "stop", "are running").session if running else None


def session_to_allow(config: Path | None) -> str:
    """Returns the session that is held, or whose latest prompt has met a limit in the last day."""
    running = _running(config)
    with open_history(locate(config)) as history:
        needy = {
            root: Candidate(
                root, d.harness, d.project, f"met {LIMITS[d.policy]} {span(max(0, history.now - d.at))} ago"
            )
            for root, d in _limits_met(history, running).items()
        }
    for each in running:
        if each.state == "held":
            needy[each.session] = _candidate(each, "held")
        elif any(share.used > share.limit for share in each.budget.values()):
            needy[each.session] = _candidate(each, "past the change budget")
    if not needy:
        raise SidecarError(
            "no session is held or was denied more. To grant one more ahead of need, name it; "
            "`sidecar status` lists the running ones"
        )
    chosen = _pick([*needy.values()], "allow", "need more")
    if len(needy) == 1:
        print(plain(str(chosen)))
    return chosen.session


def _running(config: Path | None) -> list[RunningPrompt]:
    return msgspec.convert(tell(config, "sessions"), Present).prompts


def _candidate(prompt: RunningPrompt, remark: str) -> Candidate:
    return Candidate(prompt.session, prompt.harness, prompt.project, remark)


def _limits_met(history: History, running: list[RunningPrompt]) -> dict[str, Decision]:
    """Returns, by root session, the latest refusal that neither a grant nor a new prompt has followed."""
    history.selection = replace(history.selection, since=history.now - DAY_MS)
    turns = sorted(history.turns(), key=lambda turn: -turn.started_at)
    roots = {turn.session: turn.root or turn.session for turn in turns}
    starts = {(roots[turn.session], turn.prompt): turn.started_at for turn in turns if turn.prompt}
    latest_start = {root: at for (root, _), at in sorted(starts.items())}
    latest_start |= {
        each.session: round(datetime.fromisoformat(each.started_at).timestamp() * 1000) for each in running
    }
    ended_jobs = {roots[turn.session] for turn in turns if turn.job} - {each.session for each in running}
    history.selection = replace(history.selection, commands=("deny", "ask", "stop", "grant"))
    met: dict[str, Decision] = {}
    for decision in history.decisions():
        root = roots.get(decision.session, decision.session)
        if decision.command == "grant":
            met.pop(root, None)
        elif decision.policy in LIMITS and decision.status in TAKEN and decision.at >= latest_start.get(root, 0):
            met[root] = decision
    return {root: decision for root, decision in met.items() if root not in ended_jobs}


def _pick(candidates: list[Candidate], verb: str, state: str) -> Candidate:
    if len(candidates) == 1:
        return candidates[0]
    several = f"{len(candidates)} sessions {state}"
    if not at_terminal():
        listed = "".join(f"\n  {plain(str(each))}" for each in candidates)
        raise SidecarError(f"{several}; name one, as in `sidecar {verb} SESSION`:{listed}")
    print(f"{several}:")
    return candidates[choose(f"Which one to {verb}?", [*map(str, candidates)])]
