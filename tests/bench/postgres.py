"""A decision, and 100 bridges at once, on a local PostgreSQL beside SQLite, all on Mosquitto.

`postgres` has `fsync` off, so that, like SQLite, its commits survive a killed process but not a power cut.
`postgres, fsync` is the server's default, and waits for the disk at each commit.
"""

from tests.bench.lab import Lab, bridge, check, show
from tests.support.postgres import Postgres

ON_DISK = "/var/tmp"
"""The system's temporary folder may be in memory, and the server's user may not enter the checkout."""
PATIENT = "[bridge]\ndeadline_ms = 60_000"
"""A call that missed its deadline would run unchecked, and count as a fast one."""


def main():
    with Lab() as lab:
        daemons = {"sqlite": lab.sidecar("sqlite", "mosquitto")}
        for name, fsync in (("postgres", False), ("postgres, fsync", True)):
            daemon = daemons[name] = lab.sidecar(f"postgres-{fsync}", "mosquitto")
            daemon.database = lab.enter_context(Postgres(fsync=fsync, parent=ON_DISK)).new_store()
        for daemon in daemons.values():
            daemon.configure(PATIENT)
            daemon.start()
        [alone] = lab.drive("latency", {name: bridge(daemon) for name, daemon in daemons.items()}, rounds=50)
        crowds = {name: bridge(daemon, bridges=100, sessions=10) for name, daemon in daemons.items()}
        [crowded] = lab.drive("throughput", crowds, inFlight=100, rounds=5, seconds=1)
    show(alone)
    show({f"{name}, 100": side for name, side in crowded.items()})
    warnings = sum(len(side["warnings"]) for side in (*alone.values(), *crowded.values()))
    check("missed deadlines", warnings, "<=", 0, "")
    for name in list(daemons)[1:]:
        check(f"{name}: a decision against SQLite", alone[name]["p50"] / alone["sqlite"]["p50"], "<=", 3)
        check(f"{name}: throughput against SQLite", crowded[name]["rate"] / crowded["sqlite"]["rate"], ">=", 0.5)
