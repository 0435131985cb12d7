"""The fault run: the real bridge, gateway and daemon through kills and other faults. It exits 1 on any breach."""

import argparse
import math
import sys
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults import run as bridge
from tests.faults.gateway import run as gateway


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--decisions", type=int, default=10_000, help="at least this many answers to dsh's bridge")
    parser.add_argument(
        "--kills", type=int, default=50, help="at least this many in each part; with --team, and freezes, of servers"
    )
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--only", choices=("bridge", "gateway"), help="dsh's bridge, or the gateway (default: both)")
    part.add_argument("--team", action="store_true", help="two daemons on PostgreSQL, and a cluster of brokers")
    options = parser.parse_args()
    breaches = 0
    if options.only != "gateway":
        sites = ("team",) if options.team else ("embedded", "mosquitto")
        run_leg = partial(bridge.run_leg, seed=options.seed)
        breaches += _run_part("dsh's bridge", run_leg, sites, decisions=options.decisions, kills=options.kills)
    if options.only != "bridge" and not options.team:
        run_leg = partial(gateway.run_leg, seed=options.seed)
        breaches += _run_part("the gateway", run_leg, ("together", "apart"), kills=options.kills)
    return bool(breaches)


def _run_part(title, run_leg, sites, **amounts):
    """Runs a leg on each site under each `on_failure`, and returns the number of breaches."""
    legs, in_all = list(product(sites, ("allow", "deny"))), Counter()
    shares = {name: math.ceil(amount / len(legs)) for name, amount in amounts.items()}
    for site, on_failure in legs:
        print(f"\n{title}: {site}, on_failure = {on_failure}", flush=True)
        with TemporaryDirectory() as folder:
            figures, breaches = run_leg(Path(folder), site, on_failure, **shares)
        _show(figures := figures | {"breaches": len(breaches)})
        for breach in breaches[:20]:
            print(f"  {breach}")
        for name, figure in figures.items():
            in_all[name] = max(in_all[name], figure) if name.endswith(", ms") else in_all[name] + figure
    print(f"\n{title}: in all")
    _show(in_all)
    return in_all["breaches"]


def _show(figures):
    for name, figure in figures.items():
        print(f"  {name:<38}{figure:>7,}", flush=True)


sys.exit(main())
