"""`sidecar replay`: its rate, and how its time and memory grow with the logs and with a turn's length.

Times are CPU time, without the start of Python. Each step has one call, with about 1 kB of output.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil

from sidecar.demo.tools import bash, edit, read, write
from tests.bench.lab import MIB, Figure, check
from tests.replay.logs import Log
from tests.support.dsh import ROOT
from tests.support.sidecar import Sidecar

ROUNDS = 3
FIRST_RELEASE = "baa813b"
MEASURED = """
import sys, time
import sidecar.cli.replay
from sidecar.cli import main
began = time.process_time()
assert not main(["replay", sys.argv[1]])
print(time.process_time() - began, file=sys.stderr)
"""


def use(n):
    """Of ten calls, five read, three run a command and two change a file."""
    file, code = f"src/module_{n}.py", f"value = {n}\n" * 40
    reads = [read(file), read(file, offset=n), read(f"tests/test_{n}.py"), ("grep", {"pattern": f"name_{n}"})]
    commands = [bash(f"cd /repo && pytest -q tests/test_{n}.py 2>&1 | tail -20"), bash(f"git diff {file}")]
    others = [("glob", {"pattern": f"**/*{n}*"}), bash(f"ls build/{n}"), edit(file, "old", code), write(file, code)]
    return [*reads, *commands, *others][n % 10]


def save(folder, sessions, turns, calls):
    """Sessions an hour apart, compressed as dsh does it. Returns the number of events."""
    events, start = 0, Log().now
    for number in range(sessions):
        log = Log(f"session-{number}", start + number * 3_600_000)
        for _ in range(turns):
            log.prompt()
            for _ in range(calls):
                log.step(use(log.calls), output=f"a line of output {log.calls}\n" * 50)
            log.reply().end()
        log.save(folder, compressed=True)
        events += len(log.lines)
    return events


def measure(logs, code=ROOT):
    """CPU seconds and peak MiB. A child's `ru_maxrss` would start from this process's own."""
    command, peak = [sys.executable, "-c", MEASURED, logs], 0
    env = Sidecar(logs.parent).env | {"PYTHONPATH": str(code)}
    with psutil.Popen(command, env=env, cwd=code, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        while run.poll() is None:
            time.sleep(0.02)
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, run.memory_info().rss)
        return float(run.stderr.read().split()[-1]), peak / MIB


def unpack_first_release(folder):
    """Puts that release's packages, from git's history in a folder."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "sidecar", "policies"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


def runs():
    with tempfile.TemporaryDirectory() as scratch:
        logs, old = Path(scratch, "logs"), unpack_first_release(Path(scratch, FIRST_RELEASE))
        events = save(logs, 500, 3, 10)
        for number in count():
            seconds = {code: measure(logs, code)[0] for code in (ROOT, old)[:: (-1) ** number]}
            yield [
                Figure(f"Replay, over {FIRST_RELEASE}'s time", seconds[ROOT] / seconds[old], "<=", 0.9),
                Figure("Replay, in log events a second", events / seconds[ROOT], ">=", 25_000),
            ]


def main():
    shapes = {"logs": (200, 3, 10), "ten times the logs": (2000, 3, 10), "short": (1, 200, 100), "long": (1, 2, 10_000)}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name, "logs") for name in shapes}
        events = {name: save(folders[name], *shape) for name, shape in shapes.items()}
        runs = [{name: measure(folder) for name, folder in folders.items()} for _ in range(ROUNDS)]
    seconds = {name: min(run[name][0] for run in runs) for name in shapes}
    memory = {name: min(run[name][1] for run in runs) for name in shapes}
    for name, (sessions, turns, calls) in shapes.items():
        shape = f"{sessions:,} sessions x {turns:,} turns x {calls:,} calls"
        print(f"  {shape:40}{events[name]:9,} events {seconds[name]:6.2f} s {memory[name]:6.1f} MiB")
    more = "ten times the logs"
    check("log events a second", events[more] / seconds[more], ">=", 25_000, "")
    check(f"{more}, time", seconds[more] / seconds["logs"], "<=", 11)
    check(f"{more}, memory", memory[more] / memory["logs"], "<=", 1.1)
    check("a call in a turn of 10,000, beside one in a turn of 100", seconds["long"] / seconds["short"], "<=", 1.1)


if __name__ == "__main__":
    main()
