"""Ten bridges ask 200 questions a second while a broken one publishes as fast as it can."""

from tests.bench.lab import Lab, bridge, check, rss, show


def main():
    """Long enough for the flood to be shut out, let in again and shut out again."""
    for broker in ("embedded", "mosquitto"):
        for events in (1, 256):
            with Lab() as lab:
                sidecar = lab.sidecar("sidecar", broker).start()
                others = lab.drive("paced", {"sidecar": bridge(sidecar, bridges=10, sessions=40)}, rate=200, seconds=25)
                next(others)
                next(flood := lab.node("bridge/bench/flood.js", sidecar.dsh_home / "sidecar", events))
                [result], memory = others, rss(sidecar)
                flood.close()
            show({f"{broker}, {events} a frame": result})
            measure = f"missed deadlines (longest wait {result['max']:.0f} ms, daemon {memory:.0f} MiB)"
            check(measure, len(result["warnings"]), "<=", 0, "")
