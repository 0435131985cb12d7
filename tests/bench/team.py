"""100 bridges and 10,000 sessions in mid-turn on Mosquitto, with 100 calls in flight."""

from tests.bench.lab import Lab, bridge, check, rss, show


def main():
    with Lab() as lab:
        sidecar, size = lab.sidecar("sidecar", "mosquitto").start(), {"bridges": 100, "sessions": 100}
        sides = {"sidecar": bridge(sidecar, **size), "echo": bridge(lab.echo("echo", "mosquitto"), **size)}
        full, half = lab.drive("throughput", sides, inFlight=100, rounds=7, seconds=2, halve="sidecar")
        memory = rss(sidecar)
    show(full | {"sidecar, half that load": half})
    check("throughput against the echo", full["sidecar"]["rate"] / full["echo"]["rate"], ">=", 0.5)
    check(f"missed deadlines in {half['calls']:,} calls at half load", len(half["warnings"]), "<=", 0, "")
    check("the daemon's memory", memory, "<=", 200, " MiB")
