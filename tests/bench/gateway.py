"""The gateway with 50 sessions at once under one day cap, and with a session of ten times the usual length."""

import json
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from sidecar.days import now_ms
from tests.bench.lab import check, rss
from tests.faults.gateway.agents import KINDS, PRICES, Agents
from tests.harnesses.network import loopback_only
from tests.releases.clock import noon_zone
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

FEW, MANY = 10, 50
STEPS_EACH, PACE_MS = 12, 6000
"""The day's cap allows each session this many steps. A reply takes up to that long."""
USUAL_STEPS = 100
BACKLOG_FILES = 10_000


@contextmanager
def site(toml=""):
    with ExitStack() as stack:
        stack.enter_context(loopback_only())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sidecar = stack.enter_context(Sidecar(folder))
        sidecar.configure(f'timezone = "{noon_zone(now_ms())}"\n{toml}\n{PRICES}')
        agents = stack.enter_context(Agents(sidecar, folder / "agents"))
        agents.install()
        sidecar.start()
        for kind in KINDS:  # the first turn loads the price list and the shell's grammar
            agents.start(kind, turns=1, steps=1, pace_ms=1)
        agents.wait(120)
        agents.all.clear()
        yield sidecar, agents


def cpu_ms(sidecar):
    return 1000 * sum(psutil.Process(sidecar.process.pid).cpu_times()[:2])


def scheduled_s(sidecar):
    """The seconds that the daemon's event loop has run, and that it has waited for a CPU."""
    return [int(ns) / 1e9 for ns in Path(f"/proc/{sidecar.process.pid}/schedstat").read_text().split()[:2]]


def count(turns, *facts):
    return sum(len(turn.all(fact)) for turn in turns for fact in facts)


def unanswered(turns):
    """Counts the questions that had no answer, by cause. Codex asks nothing before a step."""
    asked = {"codex": ("ran", "denied"), "claude-code": ("ran", "denied", "step")}
    facts = (fact for turn in turns for name in asked[turn.kind] for fact in turn.all(name))
    return Counter(fact["cause"] for fact in facts if not fact["answered"])


def leave_backlog(sidecar):
    """Puts in `missed/` what one session that has ended left in a long outage."""
    missed, now = sidecar.home / "gateway/claude-code/missed", now_ms()
    stamp = {"session": "backlog", "turn": 1, "at": now, "mono": now}
    events = [{"type": "session", "workspace": "/", **stamp}, {"type": "turn_start", **stamp}]
    events += [{"type": "model_done", "model": "scripted", "output": 1, **stamp}] * (BACKLOG_FILES - 3)
    events += [{"type": "turn_end", "reason": "completed", **stamp}]
    (draft := missed.with_name("draft")).mkdir()
    for place, event in enumerate(events, 1):
        request = {"pid": 0, "events": [event | {"source": "backlog", "place": place}]}
        (draft / f"{place}-0.json").write_text(json.dumps(request))
    for place in range(1, len(events) + 1):
        (draft / f"{place}-0.json").rename(missed / f"{place}-0.json")


def at_once(sessions, *, backlog=False):
    """Runs sessions until the day's cap stops them all. Returns the daemon's CPU for a step, and its memory."""
    cap = sessions * STEPS_EACH
    with site(f"[spend]\nmax_usd_per_day = {(cap + len(KINDS)) / 10}") as (sidecar, agents):
        began, before, started = cpu_ms(sidecar), scheduled_s(sidecar), time.monotonic()
        for number in range(sessions):
            agent = agents.start(KINDS[number % 2], turns=1, steps=10 * STEPS_EACH, pace_ms=PACE_MS)
            until(agent.truth.exists, "a session")
        if backlog:
            leave_backlog(sidecar)
        until(lambda: time.sleep(1) or any(agent.process.poll() is not None for agent in agents.all), timeout=300)
        memory, took = rss(sidecar), time.monotonic() - started
        ran, waited = ((now - then) / took for now, then in zip(scheduled_s(sidecar), before, strict=True))
        agents.wait(120)
        steps = count(turns := agents.turns(), "step")
        until(lambda: not any(sidecar.home.glob("gateway/*/missed/*.json")), "the missed events", timeout=120)
        until(lambda: not sidecar.sql("SELECT * FROM running"), "the end of every turn")
        used, records = cpu_ms(sidecar) - began, sidecar.turns(len(KINDS) + sessions + backlog)
    charged = sum(record["tokens"]["input"] for record in records) // 100 - len(KINDS)
    assert charged == steps, f"{charged} of {steps} steps were charged"
    assert not backlog or BACKLOG_FILES - 3 in [record["modelCalls"] for record in records]
    name = f"{sessions} sessions{f', and a backlog of {BACKLOG_FILES:,} files' if backlog else ''}"
    print(f"  {name}: {steps} steps under a cap of {cap}, {used / steps:.1f} ms of CPU each, {memory:.1f} MiB")
    print(f"    the daemon ran for {ran:.0%} of {took:.0f} s, and waited for a CPU for {waited:.0%}")
    check(f"questions with no answer, in {count(turns, 'ran', 'denied')} calls", unanswered(turns).total(), "<=", 0, "")
    for cause, times in unanswered(turns).items():
        print(f"    {times}: {cause}")
    check("sessions that the cap did not stop", sessions - sum(r["stoppedBy"] == "spend" for r in records), "<=", 0, "")
    check("steps past the cap, for each session", (steps - cap) / sessions, "<=", 1.5, "")
    return used / steps, memory


def at_length(kind, steps):
    """Runs one turn at full pace. Returns the daemon's CPU for a step, and its memory."""
    with site() as (sidecar, agents):
        began = cpu_ms(sidecar)
        agents.start(kind, turns=1, steps=steps, calls=1, pace_ms=1)
        agents.wait(600)
        used, memory, turns = cpu_ms(sidecar) - began, rss(sidecar), agents.turns()
        assert sidecar.turns(len(KINDS) + 1)[-1]["toolCalls"] == steps
    print(f"  {kind}, {steps:,} steps: {used / steps:.1f} ms of CPU each, {memory:.1f} MiB")
    check("questions with no answer", unanswered(turns).total(), "<=", 0, "")
    return used / steps, memory


def compare(name, large, small):
    check(f"CPU for a step, {name}", large[0] / small[0], "<=", 1.2)
    check(f"the daemon's memory, {name}", large[1] / small[1], "<=", 1.2)


def main():
    compare(f"{MANY} sessions against {FEW}", at_once(MANY), at_once(FEW))
    at_once(MANY, backlog=True)
    for kind in KINDS:
        compare("ten times the length", at_length(kind, 10 * USUAL_STEPS), at_length(kind, USUAL_STEPS))
