"""The harness processes of a fault run, and the truth about what they did."""

import json
import subprocess
from pathlib import Path

from tests.support.waiting import until

AGENTS = Path(__file__).with_name("agents.js")
ESBUILD = Path(__file__).parents[2] / "bridge/node_modules/.bin/esbuild"
REQUIRE = "import{createRequire as requireFor}from'node:module';const require=requireFor(import.meta.url);"
AT_ONCE = 3
DAY_MS = 86_400_000


class Harnesses:
    """Three are at work at any time. One that is killed or ended is replaced at once."""

    def __init__(self, bridge_folder, truth_folder, random, deadline_ms):
        self._arguments, self._truths, self._random = (bridge_folder, deadline_ms), truth_folder, random
        self._all, self._working = [], []
        self._seed = random.randrange(1000) * 100_000
        truth_folder.mkdir()
        self._script = truth_folder / "agents.mjs"  # bundled as the bridge is, it starts in half the time
        flags = ["--bundle", "--platform=node", "--format=esm", f"--banner:js={REQUIRE}", "--log-level=error"]
        subprocess.run([ESBUILD, AGENTS, *flags, f"--outfile={self._script}"], check=True)

    def __enter__(self):
        for _ in range(AT_ONCE):
            self._start()
        return self

    def __exit__(self, *exception):
        for process in self._all:
            process.kill()
            process.wait()
            process.stdin.close()

    def kill_one(self):
        """Only one that has begun to work, or the kill would prove nothing."""
        process = self._random.choice(until(self._begun, "a harness at work", timeout=120))
        self._working.remove(process)
        process.kill()
        process.wait()
        process.stdin.close()
        self._start()

    def end_one(self):
        self._working.pop(0).stdin.close()
        self._start()

    def skew_one(self):
        ahead = self._random.choice((-40 * DAY_MS, -DAY_MS, -90_000, 0, 90_000, DAY_MS, 400 * DAY_MS))
        print(ahead, file=self._random.choice(self._working).stdin, flush=True)

    def end_all(self):
        for process in self._working:
            process.stdin.close()
        for process in self._all:
            assert process.wait(120) in (0, -9), "a harness crashed"

    def truth(self):
        """The turns as last noted, and the questions that outlived their deadline."""
        turns, overdue = {}, []
        for number, process in enumerate(self._all):
            file = self._truths / str(number)
            for fact in map(json.loads, file.read_text().split("\n")[:-1] if file.exists() else ()):
                if fact.get("overdue"):
                    overdue.append(fact["overdue"])
                else:
                    turns[fact["session"], fact["turn"]] = fact | {"killed": process.returncode != 0}
        return list(turns.values()), overdue

    def _begun(self):
        return [process for process in self._working if (self._truths / str(self._all.index(process))).exists()]

    def _start(self):
        (folder, deadline_ms), number = self._arguments, len(self._all)
        command = ["node", self._script, folder, self._truths / str(number), str(self._seed + number), str(deadline_ms)]
        self._all.append(process := subprocess.Popen(command, stdin=subprocess.PIPE, text=True))
        self._working.append(process)
