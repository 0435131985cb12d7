"""100 steps with a shell command each, in every harness that uses the gateway, against hooks that do nothing.

The model answers at once, and each command only reads and has a new result.
CALLS=10 in the environment makes a shorter run.
"""

import os
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import count, islice
from pathlib import Path

from sidecar.harnesses import HARNESSES
from tests.bench.lab import Figure, check
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.model import Step
from tests.harnesses.network import loopback_only
from tests.support.sidecar import Sidecar

CALLS, ROUNDS = int(os.environ.get("CALLS", "100")), 5
TARGETS = {name: 1.06 if name == "codex" else 1.2 for name in DRIVERS if HARNESSES[name]().through_gateway}


def seconds_for(agent, calls):
    steps = [Step(f"Now for number {n}.", [agent.shell(f"basename folder/{n}")]) for n in range(calls)]
    began = time.perf_counter()
    run = agent.run([*steps, Step("done")])
    assert not run.returncode and "done" in run.stdout and "not guarding" not in run.stderr, run.stderr
    return time.perf_counter() - began


def runs(name):
    measure = f"{HARNESSES[name]().title}, over hooks that do nothing"
    with loopback_only(), ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        guarded, idle = (stack.enter_context(DRIVERS[name](stack.enter_context(Sidecar(each)))) for each in folders)
        guarded.install()
        guarded.sidecar.start()
        idle.install_idle()
        for agent in (guarded, idle):  # a first run fills the harness's caches
            seconds_for(agent, 1)
        for number in count(1):
            seconds = {agent: seconds_for(agent, CALLS) for agent in (guarded, idle)[:: (-1) ** number]}
            calls = sorted(turn["toolCalls"] for turn in guarded.sidecar.turns(number + 1))
            assert calls == [1] + [CALLS] * number, calls
            print(f"  {name}: {seconds[guarded]:.2f} s against {seconds[idle]:.2f} s")
            yield [Figure(measure, seconds[guarded] / seconds[idle], "<=", TARGETS[name])]


def main():
    for name, target in TARGETS.items():
        with closing(runs(name)) as each:
            figures = [figure for [figure] in islice(each, ROUNDS)]
        check(figures[0].measure, statistics.median(figure.value for figure in figures), "<=", target)
