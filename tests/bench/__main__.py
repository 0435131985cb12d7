"""`make bench`, or `make bench ARGS="decision idle"` for some. docs/benchmarks.md explains each."""

import argparse
import os
import platform
import sys
import time
import traceback
from importlib import import_module

NAMES = (
    "table",
    "decision",
    "dsh",
    "distance",
    "job",
    "throughput",
    "team",
    "growth",
    "flood",
    "memory",
    "idle",
    "history",
    "replay",
    "import_logs",
    "overrides",
    "hooks",
    "gateway",
    "postgres",
    "prices",
    "folders",
    "checkpoints",
    "ui",
)

parser = argparse.ArgumentParser(prog="python -m tests.bench")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)} (default: all)")
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(NAMES)}")

print(f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, Python {platform.python_version()}")
failed = []
for name in names:
    benchmark = import_module(f"tests.bench.{name}")
    print(f"\n{name}: {benchmark.__doc__.splitlines()[0]}", flush=True)
    began = time.monotonic()
    try:
        benchmark.main()
    except Exception:  # the others are still worth their figures
        traceback.print_exc()
        failed.append(name)
    print(f"  took {time.monotonic() - began:.0f} s", flush=True)
if failed:
    sys.exit(f"These did not finish: {', '.join(failed)}")
