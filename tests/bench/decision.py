"""What one tool call waits for, beside the echo, Open Policy Agent and a command hook."""

from tests.bench.lab import Figure, Lab, bridge, check, show

BROKERS = ("embedded", "mosquitto")


def runs():
    while True:
        with Lab() as lab:
            sides = {"sidecar": bridge(lab.sidecar("sidecar", "mosquitto").start()), "OPA": lab.opa()}
            [results] = lab.drive("latency", sides, rounds=60)
        show(results)
        yield [Figure("The median decision, over OPA's", results["sidecar"]["p50"] / results["OPA"]["p50"], "<=", 1.5)]


def main():
    with Lab() as lab:
        sides = {}
        for broker in BROKERS:
            sides[f"sidecar, {broker}"] = bridge(lab.sidecar(f"sidecar-{broker}", broker).start())
            sides[f"echo, {broker}"] = bridge(lab.echo(f"echo-{broker}", broker))
        [results] = lab.drive("latency", sides | {"OPA": lab.opa(), "hook": lab.hook() | {"every": 25}}, rounds=100)
    show(results)
    p50 = {name: side["p50"] for name, side in results.items()}
    for broker in BROKERS:
        check(f"{broker}, against the echo", p50[f"sidecar, {broker}"] / p50[f"echo, {broker}"], "<=", 1.5)
    check("mosquitto, against OPA", p50["sidecar, mosquitto"] / p50["OPA"], "<=", 1.5)
    check("embedded, faster than the hook", p50["hook"] / p50["sidecar, embedded"], ">=", 30)
