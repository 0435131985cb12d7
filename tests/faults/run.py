"""One leg of the fault run: real bridges, one site and one `on_failure` mode, through kills and a bad network."""

import time
from collections import Counter
from contextlib import ExitStack, suppress
from random import Random

from policies import spend
from policies.units import to_usd
from sidecar.errors import SidecarError
from sidecar.settings import load
from sidecar.store import Store
from sidecar.store.keys import GLOBAL
from tests.faults import properties
from tests.faults.harnesses import Harnesses
from tests.faults.relay import Relay, Seen
from tests.faults.sites import Alone, Team
from tests.support.waiting import until

DEADLINE_MS = 400
LONG_S = 2 * DEADLINE_MS / 1000


def run_leg(folder, broker, on_failure, *, seed, decisions, kills):
    """Returns the leg's figures, and the breaches that it found. `broker` is `embedded`, `mosquitto` or `team`."""
    random, seen = Random(f"{seed} {broker} {on_failure}"), Seen()
    settings = f'[bridge]\ndeadline_ms = {DEADLINE_MS}\non_failure = "{on_failure}"'
    with ExitStack() as stack:
        site = Team(stack, folder, settings) if broker == "team" else Alone(stack, folder, broker, settings)
        relays = [stack.enter_context(Relay(port, Random(random.random()), LONG_S, seen=seen)) for port in site.ports]
        bridge = site.sidecar.dsh_home / "sidecar"
        relays[0].stand_before(bridge, *relays[1:])
        harnesses = stack.enter_context(Harnesses(bridge, folder / "truth", Random(random.random()), DEADLINE_MS))
        storm = Storm(site, harnesses, relays, random)
        for number, fault in enumerate(site.faults()):
            storm.decide(decisions / kills)
            if number >= kills if broker == "team" else storm.kills >= kills:
                break
            storm.round(number, *fault)
        storm.decide(decisions - len(seen.answered))
        harnesses.end_all()
        with suppress(AssertionError):  # the properties say what is missing
            until(lambda: not any((bridge / "spool").iterdir()), timeout=120)
        turns, overdue = harnesses.truth()
        records, stored = site.sidecar.turns(), site.sidecar.decisions()
        total, counted = site.sidecar.json("report", "--all")[0], tallied(site.sidecar.paths)
    ended = [turn for turn in turns if "ended" in turn]
    guarded = [turn for turn in ended if not storm.was_paused_in(turn)]
    served = {(turn["session"], turn["turn"]): turn["tokens"] for turn in turns}
    marked = {(r["session"], r["turn"]): r["tokens"]["total"] for r in records if r["incomplete"]}
    whole = [turn for turn in guarded if (turn["session"], turn["turn"]) not in marked]
    breaches = [
        *properties.ledger_breaches(turns, seen.answered, records),
        *properties.sum_breaches(records, total, counted),
        *properties.decision_breaches([turn for turn in turns if not turn["killed"]], stored),
        *properties.budget_breaches(guarded, seen.answered),
        *properties.on_failure_breaches(whole, seen.answered, on_failure),
        *properties.answer_breaches(seen),
        *site.breaches(),
        *(f"{question} outlived its deadline" for question in overdue),
    ]
    calls = {(turn["session"], call["id"]) for turn in ended for call in turn["calls"]}
    return {
        "decisions": len(seen.answered),
        "denials by the budget": sum(d["policy"] == "budget" and d["status"] == "applied" for d in stored),
        "calls left to on_failure": len(calls - seen.answered),
        "turns": len(turns),
        "records marked incomplete": len(marked),
        "of them, really short": sum(tokens < served.get(turn, 0) for turn, tokens in marked.items()),
        **storm.counts,
        **site.figures(),
        **{f"messages {fate}": seen.fates[fate] for fate in ("dropped", "delayed", "doubled")},
        "longest wait, ms": round(max(turn["longest"] for turn in ended)),
    }, breaches


def tallied(paths):
    """What the caps on everyone have counted. A wrong clock can put some of it in another month."""
    with Store.open_for(load(paths), paths) as store:
        tallies = store.state.row(GLOBAL).get("spend", spend.State).tallies
    return to_usd(sum(tally.spent for period, tally in tallies.items() if len(period) == len("2026-12")))


class Storm:
    """Each round is one fault of the site, with the harnesses' own before it, in it and just after it."""

    def __init__(self, site, harnesses, relays, random):
        self.site, self.harnesses, self.relays, self.random = site, harnesses, relays, random
        self.counts, self.pauses = Counter(), []

    @property
    def kills(self):
        return sum(count for name, count in self.counts.items() if name.startswith("kills"))

    def decide(self, calls):
        answered = self.relays[0].seen.answered
        target = len(answered) + calls
        until(lambda: len(answered) >= target, "guarding to resume", timeout=120 + calls / 10)
        # A bridge may hear of a pause's end only when guarding has resumed.
        self.pauses = [(began, ended or time.monotonic()) for began, ended in self.pauses]

    def round(self, number, name, cause, mend):
        harnesses = self.harnesses
        self._do("skews of a clock", harnesses.skew_one)
        if number % 3 == 0:
            self._do("cuts of the connections", lambda: [relay.cut() for relay in self.relays])
        if number % 6 == 1:
            self._do("pauses", self._pause)
        self._do("kills of a bridge", harnesses.kill_one)
        self._do(name, cause)
        time.sleep(LONG_S if "freeze" in name else self.random.random() * LONG_S)
        self._do("kills of a bridge", harnesses.kill_one)
        if number % 2 == 0:
            self._do("clean exits of a bridge", harnesses.end_one)
        mend()
        time.sleep(self.random.random() * LONG_S / 2)
        self._do("kills of a bridge", harnesses.kill_one)

    def was_paused_in(self, turn):
        return any(began < turn["ended"] and turn["began"] < ended for began, ended in self.pauses)

    def _do(self, name, action):
        self.counts[name] += 1
        action()

    def _pause(self):
        def tell(query):
            with suppress(SidecarError):
                return self.site.sidecar.ask(query)

        began = time.monotonic()
        until(lambda: tell("pause"), "a pause", timeout=120)
        time.sleep(LONG_S / 4)
        until(lambda: tell("resume"), "the end of a pause", timeout=120)
        self.pauses.append((began, None))
