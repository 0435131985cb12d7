"""The real dsh makes 400 `read` calls in batches of 20: alone, with the echo, and with the sidecar."""

import statistics
import time
from itertools import cycle, islice, permutations

from sidecar.demo.model import Reply, ScriptedModel
from sidecar.demo.tools import read
from tests.bench.lab import Lab, check
from tests.support.dsh import Dsh, denied

ROUNDS = 18
STEPS = [Reply("Reading the next files.", tuple(read(f"f{20 * step + n}") for n in range(20))) for step in range(20)]


def main():
    with Lab() as lab, ScriptedModel() as model:
        sidecar, workspace = lab.sidecar("sidecar", "embedded").start(), lab.folder / "workspace"
        homes = {"alone": lab.folder / "alone", "echo": lab.echo("echo", "embedded").dsh_home}
        homes["sidecar"] = sidecar.dsh_home
        harnesses = {name: lab.enter_context(Dsh(home, workspace, model)).sdk() for name, home in homes.items()}
        for n in range(400):
            (workspace / f"f{n}").write_text(f"file {n}\n")
        seconds = {name: [] for name in homes}
        # A dsh goes on writing its log after a turn, which slows whichever side comes next.
        for order in islice(cycle(permutations(harnesses.items())), 2 + ROUNDS):
            for name, harness in order:
                began = time.perf_counter()
                result = harness.run(model.script("read", STEPS))
                seconds[name].append(time.perf_counter() - began)
                assert denied(result) == [False] * 400
                model.requests.clear()
        assert {(turn["toolCalls"], turn["gap"]) for turn in sidecar.turns(2 + ROUNDS)} == {(400, False)}
    median = {name: statistics.median(values[2:]) for name, values in seconds.items()}
    for name, value in median.items():
        longest = max(seconds[name][2:])
        print(f"  {name:<24} p50 {value:5.2f} s   longest {longest:5.2f} s   {value / median['alone']:.2f}x")
    check("with the sidecar, against dsh alone", median["sidecar"] / median["alone"], "<=", 1.15)
