"""Memory over a million events, from sessions that come, run three turns and go."""

from tests.bench.lab import MIB, Lab, bridge, check, rss

EVENTS_PER_SESSION = 3 * (4 + 4 * 2 + 12 * 2)
BATCHES, WARM = 10, 3


def main():
    with Lab() as lab:
        sidecar = lab.sidecar("sidecar", "embedded").start()
        sessions = 1_000_000 // BATCHES // EVENTS_PER_SESSION + 1
        daemon, held = [], []
        for batch in lab.drive("churn", {"sidecar": bridge(sidecar)}, batches=BATCHES, sessionsPerBatch=sessions):
            assert not batch["warnings"], batch["warnings"]
            daemon.append(rss(sidecar))
            held.append(batch["held"] / MIB)
    for name, series in (("daemon, resident", daemon), ("bridge, heap and buffers", held)):
        print(f"  {name}, MiB after each 100,000 events:", *(f"{value:.1f}" for value in series))
        check(f"{name}, last against third", series[-1] / series[WARM - 1], "<=", 1.05)
