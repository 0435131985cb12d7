"""The fault run: the real bridge and daemon through kills, freezes and a bad network. It exits 1 on any breach."""

import argparse
import math
import sys
from collections import Counter
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.run import DEADLINE_MS, run_leg


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--decisions", type=int, default=10_000, help="at least this many answered tool calls")
    parser.add_argument(
        "--kills", type=int, default=50, help="at least this many; with --team, kills and freezes of servers"
    )
    parser.add_argument("--team", action="store_true", help="two daemons on PostgreSQL, and a cluster of brokers")
    options = parser.parse_args()
    legs = list(product(("team",) if options.team else ("embedded", "mosquitto"), ("allow", "deny")))
    shares = {name: math.ceil(getattr(options, name) / len(legs)) for name in ("decisions", "kills")}
    print(f"seed {options.seed}, deadline {DEADLINE_MS} ms")
    in_all = Counter()
    for broker, on_failure in legs:
        print(f"\n{broker}, on_failure = {on_failure}", flush=True)
        with TemporaryDirectory() as folder:
            figures, breaches = run_leg(Path(folder), broker, on_failure, seed=options.seed, **shares)
        _show(figures := figures | {"breaches": len(breaches)})
        for breach in breaches[:20]:
            print(f"  {breach}")
        for name, figure in figures.items():
            in_all[name] = max(in_all[name], figure) if name.endswith(", ms") else in_all[name] + figure
    print("\nin all")
    _show(in_all)
    return bool(in_all["breaches"])


def _show(figures):
    for name, figure in figures.items():
        print(f"  {name:<30}{figure:>7,}", flush=True)


sys.exit(main())
