"""What the bridges of a fault run talk to.

A site has a `sidecar`, its brokers' `ports`, `faults` in turn, and at the end `figures` and `breaches` of its own.
A fault is its name, what causes it, and what mends it.
"""

from tests.faults.properties import bugs_logged
from tests.faults.team import Team as Team
from tests.faults.team import freezing
from tests.support.mosquitto import Mosquitto
from tests.support.sidecar import Sidecar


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
        daemon, broker = self.sidecar, self._mosquitto
        while True:
            yield (restart := ("kills of the daemon", daemon.kill, daemon.start))
            yield ("kills of the broker", broker.kill, broker.start) if broker else restart
            yield "freezes of the daemon", *freezing(daemon)

    def figures(self):
        return {}

    def breaches(self):
        return bugs_logged(self.sidecar)
