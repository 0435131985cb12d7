"""The real dsh makes 400 `read` calls in batches of 20: alone, with the echo, and with the sidecar."""

import statistics
import time
from contextlib import closing
from itertools import cycle, islice, permutations

from sidecar.demo.model import Reply, ScriptedModel
from sidecar.demo.tools import read
from tests.bench.lab import Figure, Lab, check
from tests.support.dsh import Dsh, denied

ROUNDS = 18
STEPS = [Reply("Reading the next files.", tuple(read(f"f{20 * step + n}") for n in range(20))) for step in range(20)]


def rounds(*, echo):
    """Yields each side's seconds, round after round. Two rounds that only warm up are left out."""
    with Lab() as lab, ScriptedModel() as model:
        sidecar, workspace = lab.sidecar("sidecar", "embedded").start(), lab.folder / "workspace"
        homes = {"alone": lab.folder / "alone", "sidecar": sidecar.dsh_home}
        homes |= {"echo": lab.echo("echo", "embedded").dsh_home} if echo else {}
        harnesses = {name: lab.enter_context(Dsh(home, workspace, model)).sdk() for name, home in homes.items()}
        for n in range(400):
            (workspace / f"f{n}").write_text(f"file {n}\n")
        # A dsh goes on writing its log after a turn, which slows whichever side comes next.
        for number, order in enumerate(cycle(permutations(harnesses.items())), 1):
            seconds = {}
            for name, harness in order:
                began = time.perf_counter()
                result = harness.run(model.script("read", STEPS))
                seconds[name] = time.perf_counter() - began
                assert denied(result) == [False] * 400
                model.requests.clear()
            assert {(turn["toolCalls"], turn["gap"]) for turn in sidecar.turns(number)} == {(400, False)}
            if number > 2:
                yield seconds


def medians(some):
    return {name: statistics.median(each[name] for each in some) for name in some[0]}


def runs():
    with closing(rounds(echo=False)) as each:
        while True:
            median = medians(list(islice(each, 4)))
            yield [Figure("dsh, over dsh alone", median["sidecar"] / median["alone"], "<=", 1.18)]


def main():
    with closing(rounds(echo=True)) as each:
        seconds = list(islice(each, ROUNDS))
    median = medians(seconds)
    for name, value in median.items():
        longest = max(each[name] for each in seconds)
        print(f"  {name:<24} p50 {value:5.2f} s   longest {longest:5.2f} s   {value / median['alone']:.2f}x")
    check("with the sidecar, against dsh alone", median["sidecar"] / median["alone"], "<=", 1.18)
