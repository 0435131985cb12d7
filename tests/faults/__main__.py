"""The fault run: the real bridge and daemon through kills, freezes and a bad network. It exits 1 on any breach."""

import argparse
import math
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.run import DEADLINE_MS, run_leg

LEGS = list(product(("embedded", "mosquitto"), ("allow", "deny")))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--decisions", type=int, default=10_000, help="at least this many answered tool calls")
    parser.add_argument("--kills", type=int, default=50, help="at least this many")
    options = parser.parse_args()
    shares = {name: math.ceil(getattr(options, name) / len(LEGS)) for name in ("decisions", "kills")}
    print(f"seed {options.seed}, deadline {DEADLINE_MS} ms")
    failed = False
    for broker, on_failure in LEGS:
        print(f"\n{broker}, on_failure = {on_failure}", flush=True)
        with TemporaryDirectory() as folder:
            figures, breaches = run_leg(Path(folder), broker, on_failure, seed=options.seed, **shares)
        for name, figure in (figures | {"breaches": len(breaches)}).items():
            print(f"  {name:<26}{figure:>7,}")
        for breach in breaches[:20]:
            print(f"  {breach}")
        failed |= bool(breaches)
    return failed


sys.exit(main())
