"""The median decision with ten times the sessions, and with ten times the stored history."""

from tests.bench.history import fill
from tests.bench.lab import Lab, bridge, check, show

SIDES = {
    "base": (1000, 100_000),
    "ten times the sessions": (10_000, 100_000),
    "ten times the history": (1000, 1_000_000),
}
BRIDGES = 10


def main():
    with Lab() as lab:
        sides = {}
        for name, (sessions, records) in SIDES.items():
            sidecar = lab.sidecar(name, "mosquitto")
            fill(sidecar.paths.store, records)
            sides[name] = bridge(sidecar.start(), bridges=BRIDGES, sessions=sessions // BRIDGES)
        [results] = lab.drive("latency", sides, rounds=100)
    show(results)
    base = results.pop("base")
    for name, side in results.items():
        check(name, side["p50"] / base["p50"], "<=", 1.2)
