"""Starts the sides of a benchmark, runs the Node driver on them, and prints each figure beside its target."""

import json
import operator
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.dsh import ROOT
from tests.support.mosquitto import Mosquitto
from tests.support.sidecar import Sidecar
from tests.support.waiting import free_port, listening, until

RIVALS = Path(__file__).with_name("rivals")
MIB = 1 << 20


class Figure(NamedTuple):
    """One run's value for a row of the table, with its target."""

    measure: str
    value: float
    relation: str
    target: float


class Lab(ExitStack):
    def __enter__(self):
        self.folder = Path(self.enter_context(scratch()))
        return self

    def sidecar(self, name, broker):
        """Installed, with default settings, but not started."""
        folder = self.folder / name
        mosquitto = self.enter_context(Mosquitto(folder / "mosquitto")) if broker == "mosquitto" else None
        sidecar = self.enter_context(Sidecar(folder, mosquitto))
        sidecar.cli("install")
        return sidecar

    def echo(self, name, broker):
        echo = self.sidecar(name, broker)
        echo.command = (sys.executable, RIVALS / "echo.py")
        return echo.start()

    def opa(self):
        if not shutil.which("opa"):
            raise FileNotFoundError("This needs Open Policy Agent as `opa` on PATH. conda-forge has it by that name.")
        port = free_port()
        flags = ["--server", f"--addr=127.0.0.1:{port}", "--skip-version-check", "--log-level=error"]
        server = self.spawn(["opa", "run", *flags, RIVALS / "budget.rego"], stderr=subprocess.DEVNULL)
        until(lambda: listening(port), "OPA", process=server)
        return {"kind": "opa", "url": f"http://127.0.0.1:{port}/v1/data/budget/crossed"}

    def hook(self):
        return {"kind": "hook", "command": [sys.executable, str(RIVALS / "hook.py"), str(self.folder / "hook.db")]}

    def spawn(self, command, **options):
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process

    def node(self, script, *args):
        """The lines that a script prints, as they come."""
        command = ["node", "--expose-gc", ROOT / script, *map(str, args)]
        process = self.spawn(command, stdout=subprocess.PIPE)
        yield from map(json.loads, process.stdout)
        assert not process.wait(), f"{script} failed"

    def drive(self, load, sides, **options):
        return self.node("bridge/bench/driver.js", load, json.dumps({"sides": sides, **options}))


def scratch():
    """In the checkout, because the system's temporary folder may be in memory, and the store belongs on a disk."""
    return tempfile.TemporaryDirectory(prefix=".bench-", dir=ROOT)


def bridge(sidecar, **more):
    return {"kind": "bridge", "folder": str(sidecar.dsh_home / "sidecar"), **more}


def rss(sidecar):
    return psutil.Process(sidecar.process.pid).memory_info().rss / MIB


def show(results):
    for name, side in results.items():
        rate = f"{side['rate']:8,.0f} calls/s" if "rate" in side else ""
        print(f"  {name:<24} p50 {side['p50']:7.3f} ms   p99 {side['p99']:7.3f} ms {rate}")
        for warning in side["warnings"][:3]:
            print(f"    {warning}")


def check(measure, figure, relation, target, unit="x"):
    met = {"<=": operator.le, ">=": operator.ge}[relation](figure, target)
    print(f"  {'met   ' if met else 'MISSED'} {measure}: {figure:,.2f}{unit} (target {relation} {target}{unit})")
