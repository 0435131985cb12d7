"""What the bridges of a fault run talk to. A site has a `sidecar`, its brokers' `ports`, and `faults` in turn.

A fault is its name, what causes it, and what mends it.
"""

import signal
from itertools import count

from tests.support.cluster import Cluster
from tests.support.mosquitto import Mosquitto
from tests.support.postgres import Postgres
from tests.support.sidecar import Sidecar
from tests.support.waiting import until


class Alone:
    """One daemon on SQLite, with its own broker or Mosquitto."""

    def __init__(self, stack, folder, broker, settings):
        self._mosquitto = stack.enter_context(Mosquitto(folder / "mosquitto")) if broker == "mosquitto" else None
        self.sidecar = stack.enter_context(Sidecar(folder, self._mosquitto))
        self.sidecar.configure(settings)
        self.sidecar.cli("install")
        self.sidecar.start()
        self.ports = [self.sidecar.port]

    def faults(self):
        daemon, other = self.sidecar, self._mosquitto or self.sidecar
        while True:
            yield "kills of the daemon", daemon.kill, daemon.start
            yield f"kills of the {'broker' if self._mosquitto else 'daemon'}", other.kill, other.start
            yield "freezes of the daemon", *_freezing(daemon)


class Team:
    """Two daemons on one PostgreSQL, and three brokers."""

    def __init__(self, stack, folder, settings):
        self._cluster = stack.enter_context(Cluster(folder / "cluster", tls=False))
        self._postgres = stack.enter_context(Postgres())
        schema = self._postgres.new_store()
        self._daemons = [stack.enter_context(Sidecar(folder / name, self._cluster, database=schema)) for name in "ab"]
        for daemon, role in zip(self._daemons, ("ready", "standby"), strict=True):
            daemon.configure(settings)
            daemon.start(until_logged=role)
        self.sidecar = self._daemons[0]
        self.sidecar.cli("install")
        self.ports = [node.port for node in self._cluster.nodes]

    def faults(self):
        postgres, nodes = self._postgres, self._cluster.nodes
        for turn in count():
            node = nodes[turn % len(nodes)]
            yield "kills of the active daemon", (daemon := self._active()).kill, self._replacing(daemon)
            yield "kills of PostgreSQL", postgres.kill, postgres.start
            yield "kills of a broker node", node.kill, node.start
            yield "freezes of PostgreSQL", postgres.freeze, postgres.thaw
            yield "freezes of a broker node", node.freeze, node.thaw
            freeze, thaw = _freezing(daemon := self._active())
            if turn % 5:
                yield "freezes of the active daemon", freeze, thaw
            else:
                yield "freezes past the lease", freeze, self._after_takeover(daemon, thaw)

    def _active(self):
        def only_active():
            roles = {daemon: daemon.logged("active", "standby", "lease_lost")[-1]["event"] for daemon in self._daemons}
            active = [daemon for daemon, role in roles.items() if role == "active"]
            return len(active) == 1 and active[0]

        return until(only_active, "one active daemon", timeout=90)

    def _after_takeover(self, daemon, mend):
        [other] = set(self._daemons) - {daemon}
        before = len(other.logged("active"))

        def wait_and_mend():
            until(lambda: len(other.logged("active")) > before, "the standby's takeover", timeout=90)
            mend()

        return wait_and_mend

    def _replacing(self, daemon):
        return self._after_takeover(daemon, lambda: daemon.start(until_logged="standby"))


def _freezing(daemon):
    return lambda: daemon.process.send_signal(signal.SIGSTOP), lambda: daemon.process.send_signal(signal.SIGCONT)
