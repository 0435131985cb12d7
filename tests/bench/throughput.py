"""One bridge with 64 sessions that ask at once, beside Open Policy Agent with 64 requests in flight."""

from tests.bench.lab import Figure, Lab, bridge, check, show


def runs():
    while True:
        with Lab() as lab:
            sidecar = lab.sidecar("sidecar", "mosquitto").start()
            sides = {"sidecar": bridge(sidecar, sessions=64), "OPA": lab.opa() | {"sessions": 64}}
            [results] = lab.drive("throughput", sides, inFlight=64, rounds=5, seconds=1)
        show(results)
        yield [Figure("Throughput, over OPA's", results["sidecar"]["rate"] / results["OPA"]["rate"], ">=", 1.2)]


def main():
    with Lab() as lab:
        sides = {
            "sidecar, mosquitto": bridge(lab.sidecar("sidecar", "mosquitto").start(), sessions=64),
            "echo, mosquitto": bridge(lab.echo("echo", "mosquitto"), sessions=64),
            "OPA": lab.opa() | {"sessions": 64},
        }
        [results] = lab.drive("throughput", sides, inFlight=64, rounds=7, seconds=1)
    show(results)
    check("throughput against OPA", results["sidecar, mosquitto"]["rate"] / results["OPA"]["rate"], ">=", 1.2)
