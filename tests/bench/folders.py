"""Counting a folder's files with git, in a repository of 100,000 tracked files.

Each time is the median of five looks by the bridge's code, beside a bare `git ls-files` and the default deadline.
"""

import json
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from sidecar.host.workspace import git_files
from sidecar.settings import parse
from tests.bench.lab import check
from tests.support.dsh import ROOT
from tests.support.repository import git

ROUNDS = 5
IN_NODE = f"""
import {{ inspect }} from {json.dumps((ROOT / "bridge/src/inspect.js").as_uri())}
const began = performance.now()
const {{ found: [first] }} = await inspect([process.argv[1]], 60000)
console.log(performance.now() - began, Object.keys(first.files).length + first.more)
"""


def in_bridge(path, files):
    ms, counted = subprocess.check_output(["node", "--input-type=module", "-e", IN_NODE, path]).split()
    assert int(counted) == files
    return float(ms)


def timed(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def median(measure):
    return statistics.median(measure() for _ in range(ROUNDS))


def main():
    deadline_ms = parse("").bridge.deadline_ms
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for package in range(1000):
            (root / f"src/p{package}").mkdir(parents=True)
            for module in range(100):
                (root / f"src/p{package}/m{module}.py").touch()
        git(root, "init")
        git(root, "add", ".")
        bare = median(partial(timed, partial(git, root, "ls-files", "--cached", "--others")))
        print(f"  git ls-files of all {bare:.0f} ms")
        for name, files in (("src/p7", 100), ("src", 100_000)):
            bridge = median(partial(in_bridge, root / name, files))
            gateway = median(partial(timed, partial(git_files.inspect, [str(root / name)], 60_000)))
            print(f"  {files:7,} files: bridge {bridge:.0f} ms, gateway {gateway:.0f} ms")
            check(f"{files:,} files, share of the deadline", max(bridge, gateway) / deadline_ms, "<=", 0.7)


if __name__ == "__main__":
    main()
