"""One leg of the gateway's fault run: the real client and hook, through kills, clock steps and a full disk."""

import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import cycle
from random import Random

from sidecar.host.gateway.hook_folder import gateway_answers
from tests.faults.gateway import properties
from tests.faults.gateway.agents import KINDS, PRICES, Agents
from tests.faults.properties import bugs_logged, sum_breaches
from tests.faults.run import tallied
from tests.harnesses.network import loopback_only
from tests.support.machine import Clock, small_disk
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

DEADLINE_MS = 1000
PACE_MS = 150
SHIFTS_S = (-86_400, -600, -90, 0, 90, 600, 86_400)
PATIENCE_S = 120


def run_leg(folder, layout, on_failure, *, seed, kills):
    """Returns the leg's figures and breaches. In the layout `apart`, the gateway is a process of its own."""
    with ExitStack() as stack:
        stack.enter_context(loopback_only())
        disk, clock = stack.enter_context(small_disk(folder / "host" / "sidecar-home", 64)), Clock(folder)
        host = stack.enter_context(Sidecar(folder / "host"))
        daemon = stack.enter_context(Sidecar(folder / "daemon")) if layout == "apart" else host
        for each in (host, daemon):
            each.env |= clock.env
        daemon.configure(
            f'[bridge]\ndeadline_ms = {DEADLINE_MS}\non_failure = "{on_failure}"\n'
            f"[spend]\nmax_usd_per_prompt = {properties.STEPS_TO_CAP / 10 - 0.05:.2f}\n{PRICES}"
        )
        agents = stack.enter_context(Agents(host, folder / "agents"))
        _start(daemon, host, agents)
        storm = Storm(daemon, host, agents, disk, clock, Random(f"{seed} {layout} {on_failure}"))
        storm.rage(kills)
        turns = agents.turns()

        def record_breaches():
            return list(properties.ledger_breaches(turns, daemon.turns(), storm.full_times))

        with suppress(AssertionError):  # the properties say what is missing
            until(lambda: not _unsent(host) and not daemon.sql("SELECT * FROM running"), timeout=30)
            until(lambda: not record_breaches(), timeout=5)
        records = daemon.turns()
        breaches = [
            *record_breaches(),
            *sum_breaches(records, daemon.json("report", "--all")[0], tallied(daemon.paths)),
            *properties.cap_breaches(turns, storm.full_times),
            *properties.on_failure_breaches(turns, on_failure),
            *(f"{row['session']} is still running" for row in daemon.sql("SELECT * FROM running")),
            *(f"{file} was not sent" for file in _unsent(host)),
            *bugs_logged(*{daemon, host}),
        ]
    return properties.figures(turns, records) | storm.counts, breaches


def _start(daemon, host, agents):
    if daemon is host:
        agents.install()
    else:
        login = daemon.start().login()
        (secret := host.user_home / "password").write_text(login.password)
        agents.install("--url", login.url, "--username", login.username, "--password-file", secret)
    host.start()


def _unsent(host):
    left = [file for file in host.home.glob("gateway/*/missed/*") if file.suffix != ".part"]
    return left + list(host.home.glob("gateway/*/spool/*.draining"))


class Storm:
    """Each round is one kill of a server, with kills of harnesses and hooks before it, in the outage and after it."""

    def __init__(self, daemon, host, agents, disk, clock, random):
        self.daemon, self.host, self.agents, self.disk, self.clock = daemon, host, agents, disk, clock
        self.random, self.counts, self.full_times = random, Counter(), []
        self.working = [agents.start(kind, pace_ms=PACE_MS) for kind in KINDS * 2]

    def rage(self, kills):
        servers = [("kills of the daemon with its gateway", self.host)]
        if self.daemon is not self.host:
            servers = [("kills of the daemon", self.daemon), ("kills of the gateway", self.host)]
        for number, (name, server) in enumerate(cycle(servers)):
            self._await_guarding()
            self.counts["kills of a hook"] = sum(len(turn.all("killed hook")) for turn in self.agents.turns())
            if sum(count for name, count in self.counts.items() if name.startswith("kills")) >= kills:
                break
            self._round(name, server, fills=number % 5 == 1)
        for agent in self.working:
            agent.process.stdin.close()
        self.agents.wait(PATIENCE_S)

    def _round(self, name, server, *, fills):
        self._trouble()
        began = time.monotonic()
        if fills:
            self.counts["times that the disk was full"] += 1
            self.disk.fill()
            self._trouble()
        self.counts[name] += 1
        server.kill()
        self._trouble()
        if fills:
            self.disk.free()
            self.full_times.append((began, time.monotonic()))
        server.start()
        self._trouble()

    def _trouble(self):
        """Lets a moment pass, with a kill of a hook, and perhaps of a harness, and perhaps a step of the clock."""
        with suppress(BrokenPipeError):
            self.random.choice([each for each in self.working if each.kind == "codex"]).process.stdin.write(b"\n")
        time.sleep(self.random.random() * 0.4)
        if self.random.random() < 0.4:
            self.counts["steps of the clock"] += 1
            self.clock.shift(self.random.choice(SHIFTS_S))
        agent = self.random.choice(self.working)
        if self.random.random() < 0.6 and agent.truth.exists():
            agent.process.kill()
            agent.killed = agent.process.wait() == -9
            self.counts["kills of a harness"] += agent.killed
        self._replace_ended()

    def _replace_ended(self):
        """Most sessions are resumed at once, by a new process."""
        for place, agent in enumerate(self.working):
            if agent.process.poll() is not None:
                session = agent.session if self.random.random() < 0.7 else ""
                self.working[place] = self.agents.start(agent.kind, session, pace_ms=PACE_MS)

    def _await_guarding(self):
        since = time.monotonic()

        def guarded():
            self._replace_ended()
            time.sleep(0.05)
            facts = ((agent.kind, fact) for agent in self.working for fact in agent.facts())
            return {kind for kind, fact in facts if fact["at"] > since and fact.get("answered")} == set(KINDS)

        until(lambda: gateway_answers(self.host.home / "gateway"), "the gateway", timeout=PATIENCE_S)
        try:
            until(guarded, "guarding to resume", timeout=PATIENCE_S)
        except AssertionError as error:
            error.add_note("\n".join(f"{agent.kind}: {agent.facts()[-3:]}" for agent in self.working))
            error.add_note("\n".join(each.log_file.read_text()[-2000:] for each in {self.daemon, self.host}))
            raise
