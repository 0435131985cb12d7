"""A team's site for the fault run: two daemons on one PostgreSQL, and three brokers."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import count, groupby
from types import SimpleNamespace

from tests.faults.properties import bugs_logged
from tests.faults.relay import Relay
from tests.support.cluster import Cluster
from tests.support.postgres import Postgres
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

PAST_THE_LEASE_EVERY = 6
"""In rounds of faults. Such a freeze takes half a minute, and so can a cluster's election."""


class Team:
    """What was killed starts again during the next faults, and has to be back before another of its kind fails."""

    def __init__(self, stack, folder, settings):
        self._cluster = stack.enter_context(Cluster(folder / "cluster", tls=False))
        self._postgres = stack.enter_context(Postgres())
        self._answers, self._takeovers = [], {}
        schema = self._postgres.new_store()
        self._daemons = [
            stack.enter_context(Sidecar(folder / name, self._tapped(stack), database=schema)) for name in "ab"
        ]
        self._starter = stack.enter_context(ThreadPoolExecutor())
        self._starting = None
        for daemon, role in zip(self._daemons, ("ready", "standby"), strict=True):
            daemon.configure(settings)
            daemon.start(until_logged=role)
        self.sidecar = self._daemons[0]
        self.sidecar.cli("install")
        self.ports = [node.port for node in self._cluster.nodes]

    def faults(self):
        postgres, nodes = self._postgres, self._cluster.nodes
        for turn in count(1):
            yield "kills of the active daemon", *self._killing(self._active())
            yield "kills of PostgreSQL", postgres.kill, postgres.start
            yield "freezes of PostgreSQL", postgres.freeze, postgres.thaw
            if turn % PAST_THE_LEASE_EVERY == 2:
                yield "freezes past the lease", *self._deposing(self._active())
            else:
                yield "freezes of the active daemon", *freezing(self._active())
            node = nodes[turn % len(nodes)]
            if turn % 2:
                nodes[(turn - 2) % len(nodes)].wait_until_it_serves()
                yield "kills of a broker node", node.kill, node.launch
            else:
                yield "freezes of a broker node", node.freeze, node.thaw

    def figures(self):
        return {
            "answers from the daemons": len(self._answers),
            "terms of a daemon": len(set(self._answers)),
            **{f"longest takeover {after}, ms": max(times) for after, times in self._takeovers.items()},
        }

    def breaches(self):
        return [*overlaps(self._answers), *bugs_logged(*self._daemons)]

    def _tapped(self, stack):
        """The cluster as one daemon reaches it: through relays that note each answer that it sends."""
        cluster, daemon = self._cluster, SimpleNamespace(term=None, answers=self._answers)
        url = ",".join(stack.enter_context(Tap(node.port, daemon)).url for node in cluster.nodes)
        return SimpleNamespace(url=url, port=cluster.port, password_file=cluster.password_file, ca_file="")

    def _active(self):
        """Once the other is its standby."""

        def beside_a_standby():
            roles = {d.logged("active", "standby", "lease_lost", "store_away")[-1]["event"]: d for d in self._daemons}
            return "standby" in roles and roles.get("active")

        if self._starting:
            self._starting.result()
        return until(beside_a_standby, "an active daemon and a standby", timeout=90)

    def _killing(self, daemon):
        def restart():
            self._starting = self._starter.submit(daemon.start, until_logged="standby active store_away")

        return self._with_takeover("of a kill", daemon, daemon.kill, restart)

    def _deposing(self, daemon):
        return self._with_takeover("of a freeze", daemon, *freezing(daemon))

    def _with_takeover(self, after, daemon, cause, mend):
        [other] = set(self._daemons) - {daemon}
        before, began = len(other.logged("active")), 0

        def timed_cause():
            nonlocal began
            began = time.time()
            cause()

        def wait_and_mend():
            [entry, *_] = until(lambda: other.logged("active")[before:], "the standby's takeover", timeout=90)
            took = datetime.fromisoformat(entry["timestamp"]).timestamp() - began
            self._takeovers.setdefault(after, []).append(round(took * 1000))
            mend()

        return timed_cause, wait_and_mend


class Tap(Relay):
    """Before a daemon. It notes each answer to a frame by the daemon's term, which is the id in its latest status."""

    def __init__(self, broker_port, daemon):
        super().__init__(broker_port, seen=self)
        self._daemon, self._carrying = daemon, threading.local()

    def carry(self, source, sink):
        self._carrying.from_daemon = source in self.lines
        super().carry(source, sink)

    def note(self, topic, message):
        if self._carrying.from_daemon and topic.endswith(b"/status") and message["up"]:
            self._daemon.term = message["daemon"]
        elif self._carrying.from_daemon and b"/reply/" in topic and "seq" in message:
            self._daemon.answers.append(self._daemon.term)


def overlaps(answers):
    """Once a daemon has answered, none that was active before it answers again."""
    past = set()
    for term, run in groupby(answers):
        if term in past:
            yield f"daemon {term} gave {len(list(run))} answers after another had taken over"
        past.add(term)


def freezing(daemon):
    return lambda: daemon.process.send_signal(signal.SIGSTOP), lambda: daemon.process.send_signal(signal.SIGCONT)
