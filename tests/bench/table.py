"""The figures that people feel, each as the median and range of five runs.

Each benchmark named here has a generator, `runs`, which yields one run's figures for as long as it is asked.
RUNS=1 and ONLY="decision replay" in the environment make a shorter table.
"""

import os
import statistics
import time
import traceback
from contextlib import closing
from functools import partial
from itertools import islice

from tests.bench import checkpoints, decision, dsh, hooks, idle, import_logs, replay, throughput

RUNS = int(os.environ.get("RUNS", "5"))
SOURCES = {name: partial(hooks.runs, name) for name in hooks.TARGETS} | {
    module.__name__.rpartition(".")[2]: module.runs
    for module in (dsh, decision, throughput, import_logs, replay, checkpoints, idle)
}


def row(figures):
    """One line of the table. A lower bound has to hold in every run, and an upper one for the median."""
    measure, _, relation, target = figures[0]
    values = [figure.value for figure in figures]
    median, low, high = statistics.median(values), min(values), max(values)
    met = low >= target if relation == ">=" else median <= target
    digits = 2 if median < 20 else 0
    bound = f"At {'least' if relation == '>=' else 'most'} {target:,}"
    result = f"{median:,.{digits}f}" if met else f"**{median:,.{digits}f}, missed**"
    return f"| {measure} | {bound} | {result} | {low:,.{digits}f} to {high:,.{digits}f} |"


def main():
    lines, failed = [], []
    for name in os.environ.get("ONLY", "").split() or SOURCES:
        began = time.monotonic()
        try:
            with closing(SOURCES[name]()) as runs:
                rows = [row(figures) for figures in zip(*islice(runs, RUNS), strict=True)]
        except Exception:  # the others are still worth their figures
            traceback.print_exc()
            failed.append(name)
        else:
            lines += rows
            print(f"  {name}, in {time.monotonic() - began:.0f} s:", *rows, sep="\n    ", flush=True)
    print(f"\n| Measure | Target | Median of {RUNS} | Range |\n|---|---|---|---|", *lines, sep="\n")
    assert not failed, f"no figure for {', '.join(failed)}"
