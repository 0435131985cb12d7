"""Says what a prompt needs from its person, with the commands that deal with it."""

import re
import shlex
from collections.abc import Iterator

from policies import budget
from policies.events import PERSON
from policies.units import counted
from sidecar.engine.control import PERSON_ONLY
from sidecar.engine.state import SessionState
from sidecar.harnesses import REOPEN
from sidecar.protocol.recap import Decided, Need, NeedKind
from sidecar.reports.prompts import Prompt
from sidecar.reports.words import cause, short
from sidecar.store import Store
from sidecar.store.decisions import Decision
from sidecar.store.keys import ENGINE, state_key

MAX_TEXT_CHARS = 1000
_PREFIX = re.compile(r"^(Stopped|Held) by dsh-sidecar: ")
_WAY_ON = re.compile(r" (To go on|Send a new message|Run the job again|The work goes on)\b.*", re.DOTALL)


def needs_of(prompt: Prompt, store: Store, *, night_runs: bool) -> Iterator[Need]:
    """Yields a prompt's needs. How it ended is none once its session has had a later prompt."""
    asker = _Needs(prompt, store, night_runs=night_runs)
    yield from asker.lasting()
    if not prompt.followed and (need := asker.waiting() or asker.ending() or asker.work_left()):
        yield need


def finding(text: str) -> str:
    """Returns what a stop or a hold found, as a sentence, without its way to go on."""
    text = _WAY_ON.sub("", _PREFIX.sub("", text))
    return text[:1].upper() + text[1:]


def decided(d: Decision) -> Decided:
    return Decided(d.id, d.at, d.policy, d.command, d.status, d.tool, d.text[:MAX_TEXT_CHARS], d.figures)


def _based_on(need: Need, *decisions: Decision | None) -> Need:
    need.decisions = [decided(each) for each in decisions if each]
    return need


class _Needs:
    def __init__(self, prompt: Prompt, store: Store, *, night_runs: bool) -> None:
        self._prompt, self._last, self._store, self._night_runs = prompt, prompt.last, store, night_runs
        self._id = shlex.quote(short(prompt.last.root))
        self._decisions = f"sidecar decisions --session {self._id}"

    def lasting(self) -> Iterator[Need]:
        """Yields what a later prompt does not mend."""
        decisions = self._prompt.decisions
        if damage := [decision for kind, decision in sorted(decisions.items()) if kind.startswith("damage/")]:
            undo = shlex.quote(str(damage[0].figures["undo"]))
            text = " ".join(decision.text for decision in damage)
            need = self._need("damage", text, "Look, and take it back:", f"sidecar diff {undo}", f"sidecar undo {undo}")
            need.undo = str(damage[0].figures["undo"])
            yield _based_on(need, *damage)
        if self._last.from_log:
            yield self._need("unguarded", "It ran unguarded: only its log told of it.", "See why:", "sidecar doctor")
        elif unchecked := self._prompt.sums["unchecked"]:
            text = f"{counted(unchecked, 'call')} ran unchecked, since the daemon did not answer."
            yield self._need("unguarded", text, "See why:", "sidecar doctor")
        if f"{PERSON_ONLY}/alert" in decisions:
            yield self._need("refused", "The agent tried to loosen a guard, and was refused.", "See:", self._decisions)

    def waiting(self) -> Need | None:
        if self._last.reason == "approval":
            advice = "Answer it in the session, or end it:"
            return self._need("waiting", "It is waiting for your answer.", advice, f"sidecar stop {self._id}")
        if self._last.reason == "held":
            hold = self._prompt.decisions.get("hold")
            text = f"It is held. {finding(hold.text) if hold else ''}".rstrip()
            return _based_on(self._need("waiting", text, "To go on now:", f"sidecar allow {self._id}"), hold)
        return None

    def ending(self) -> Need | None:
        last = self._last
        if last.stopped_by == PERSON:
            return None
        if last.stopped_by:
            stop = self._prompt.decisions.get("stop")
            text = f"It was stopped. {finding(stop.text)}" if stop else f"It was {self._prompt.outcome}."
            return _based_on(self._go_on("stopped", text, *self._past_the_stop()), stop)
        if last.reason == "error":
            return self._go_on("failed", f"It failed: {cause(last.failure or 'UNKNOWN')}.")
        if last.reason == "interrupted":
            return self._go_on("failed", "The harness went away in mid-turn.")
        if last.reason in ("max-tokens", "refusal", "blocked", "stopped"):
            return self._go_on("unfinished", f"Its last turn was {self._prompt.outcome}.")
        return None

    def work_left(self) -> Need | None:
        job = self._prompt.job_ending
        if job and job.check == "failed":
            return self._go_on("unfinished", f"Its check still failed after {counted(job.rounds, 'round')}.")
        if self._prompt.ended_at_budget:
            allow = () if self._last.job else (f"sidecar allow {self._id}",)
            denial = self._prompt.decisions.get(f"{budget.POLICY.name}/deny")
            text = "The change budget denied some of its work."
            return _based_on(self._go_on("unfinished", text, *allow), denial)
        return None

    def _past_the_stop(self) -> tuple[str, ...]:
        """Returns the commands that come before a new message."""
        match self._last.stopped_by:
            case "night":
                return ("sidecar night --end",) if self._night_runs else ()
            case "spend" | "quota":
                return () if self._last.job else (f"sidecar allow {self._id}",)
        return ()

    def _go_on(self, kind: NeedKind, text: str, *first: str) -> Need:
        """Builds a need that a new message deals with, after the commands in `first`."""
        last = self._last
        if last.job or not REOPEN.get(last.harness):
            again = "run the job again" if last.job else "send the session a new message"
            if first:
                return self._need(kind, text, f"To go on, run this, and then {again}:", *first)
            look = f"sidecar turns --session {self._id}" if kind == "failed" else self._decisions
            return self._need(kind, text, f"To go on, {again}. For the details:", look)
        state = self._store.state.row(state_key("session", last.host, last.root)).get(ENGINE, SessionState)
        folder = state.workspace or last.project
        reopen = f"{REOPEN[last.harness]} {shlex.quote(last.root)}"
        reopen = f"cd {shlex.quote(folder)} && {reopen}" if folder else reopen
        return self._need(kind, text, "To go on, reopen the session and send it a new message:", *first, reopen)

    def _need(self, kind: NeedKind, text: str, advice: str, *commands: str) -> Need:
        last = self._last
        return Need(
            kind, last.root, last.host, last.harness, last.project, text, advice, [*commands], prompt=last.prompt
        )
