"""The daemon with a dsh connected, the gateway and alerts set up and nothing to do, and the start-up of the command."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from sidecar.demo.model import ScriptedModel, calls
from sidecar.demo.tools import bash, write
from tests.bench.lab import Figure, Lab, check, rss
from tests.support.dsh import Dsh
from tests.support.receiver import Receiver

SECONDS = 30


def seconds_for(*command):
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


@contextmanager
def after_a_turn():
    with Lab() as lab, ScriptedModel() as model:
        sidecar, receiver = lab.sidecar("sidecar", "embedded"), lab.enter_context(Receiver())
        sidecar.configure(f'[notify]\nurls = ["{receiver.url}"]')
        sidecar.cli("install", "--harness", "claude-code")
        sidecar.start()
        dsh = lab.enter_context(Dsh(sidecar.dsh_home, lab.folder / "workspace", model))
        dsh.sdk().run(model.script("work", [calls(write("a"), bash("ls"))]))
        sidecar.turns(1)
        yield sidecar


def runs():
    while True:
        with after_a_turn() as sidecar:
            time.sleep(2)
            memory = rss(sidecar)
        yield [Figure("Idle memory, in MiB", memory, "<=", 80)]


def main():
    with after_a_turn() as sidecar:
        check("processor", psutil.Process(sidecar.process.pid).cpu_percent(SECONDS), "<=", 0.5, "% of a core")
        check("memory", rss(sidecar), "<=", 80, " MiB")
    command = Path(sys.executable).with_name("sidecar")
    pairs = [(seconds_for(command, "--help"), seconds_for(sys.executable, "-c", "pass")) for _ in range(30)]
    own, bare = map(statistics.median, zip(*pairs, strict=True))
    check(f"`sidecar --help` ({own * 1000:.0f} ms) against `python -c pass`", own / bare, "<=", 15)
