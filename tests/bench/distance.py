"""A broker 80 ms away: the round trips that a question costs the real dsh, and ten agents on one bridge."""

import statistics
import time

from sidecar.demo.model import Reply, ScriptedModel
from sidecar.demo.tools import read
from tests.bench.lab import Lab, check
from tests.faults.relay import Relay
from tests.support.dsh import Dsh, denied

ROUND_TRIP_S = 0.08
ROUNDS, CALLS = 3, 15
STEPS = [Reply("Reading the next file.", (read(f"f{n}"),)) for n in range(CALLS)]
QUESTIONS = 2 * CALLS + 1
"""One before each call and each model step, the closing step included."""


def behind_relay(lab, name, round_trip_s):
    sidecar = lab.sidecar(name, "mosquitto").start()
    lab.enter_context(Relay(sidecar.port, round_trip_s=round_trip_s)).stand_before(sidecar.dsh_home / "sidecar")
    return sidecar


def seconds_for(harness, model):
    began = time.perf_counter()
    assert denied(harness.run(model.script("read", STEPS))) == [False] * CALLS
    return time.perf_counter() - began


def main():
    with Lab() as lab, ScriptedModel() as model:
        sidecars, workspace = (
            [behind_relay(lab, "near", 0), behind_relay(lab, "far", ROUND_TRIP_S)],
            lab.folder / "work",
        )
        harnesses = [lab.enter_context(Dsh(sidecar.dsh_home, workspace, model)).sdk() for sidecar in sidecars]
        for n in range(CALLS):
            (workspace / f"f{n}").write_text(f"file {n}\n")
        _warm_up, *rounds = [[seconds_for(harness, model) for harness in harnesses] for _ in range(1 + ROUNDS)]
        assert not any(turn["gap"] for sidecar in sidecars for turn in sidecar.turns(1 + ROUNDS))
        alone, ten = lab.node("tests/bench/agents.js", sidecars[1].dsh_home / "sidecar", 4, 1, 10)
        assert not ten["warnings"], ten["warnings"]
    near, far = map(statistics.median, zip(*rounds, strict=True))
    print(f"  {QUESTIONS} questions: {near:.2f} s near, {far:.2f} s far")
    print(f"  calls a second: {alone['rate']:.2f} for one agent, {ten['rate']:.2f} for each of ten")
    check("round trips for each question", (far - near) / ROUND_TRIP_S / QUESTIONS, "<=", 1.1, "")
    check("each of ten agents, against one alone", ten["rate"] / alone["rate"], ">=", 0.95)
