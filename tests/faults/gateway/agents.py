"""Starts processes that call the gateway as Claude Code and Codex do, and reads the truth about what they did."""

import json
import subprocess
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from tests.faults.harnesses import ESBUILD
from tests.support.waiting import program

KINDS = ("claude-code", "codex")
MODEL = "scripted"
PRICES = f"[prices.models.{MODEL}]\ninput = 1000\noutput = 0\ncache_read = 0\ncache_write = 0\n"
"""Each step has 100 tokens of input, and so costs $0.10."""
TURNS_IN_A_PROCESS = 100


@dataclass
class Agent:
    kind: str
    session: str
    process: subprocess.Popen
    truth: Path
    killed: bool = False

    def facts(self):
        return [json.loads(line) for line in self.truth.read_text().split("\n")[:-1]] if self.truth.exists() else []


@dataclass
class Turn:
    """What really happened in a turn. Each of its steps had `serial` tokens of output."""

    serial: int
    kind: str
    session: str
    facts: list = field(default_factory=list)

    def all(self, fact):
        return [each for each in self.facts if each["fact"] == fact]

    def __str__(self):
        return f"{self.kind} {self.session} turn {self.serial}"


class Agents:
    def __init__(self, sidecar, folder):
        """Installs the mod and the hooks in the scratch home of `sidecar`, which is to run the gateway."""
        self.all, self._sidecar, self._folder = [], sidecar, folder
        self._numbers = count(1)
        folder.mkdir()
        self._errors = (folder / "stderr").open("ab")
        # The gateway interrupts only a process whose command line is `codex exec`.
        flags = ["--bundle", "--platform=node", "--format=esm", "--log-level=error", f"--outfile={folder}/exec"]
        subprocess.run([ESBUILD, Path(__file__).with_name("agent.js"), *flags], check=True)
        (folder / "package.json").write_text('{"type": "module"}')

    def install(self, *flags):
        for kind in KINDS:
            self._sidecar.cli("install", "--harness", kind, "--trust", *flags)
        hooks = json.loads((Path(self._sidecar.env["CODEX_HOME"]) / "hooks.json").read_text())["hooks"]
        self.hook = hooks["PreToolUse"][0]["hooks"][0]["command"]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for agent in self.all:
            agent.process.kill()
            agent.process.wait()
            agent.process.stdin.close()
        self._errors.close()

    def wait(self, timeout):
        """Waits until all have ended, and fails if one crashed."""
        for agent in self.all:
            status = agent.process.wait(timeout)
            assert status == (-9 if agent.killed else 0), (self._folder / "stderr").read_text()[-3000:]

    def start(self, kind, session="", **options):
        """Starts a new session, or resumes one. `agent.js` reads the options."""
        number = next(self._numbers)
        session, truth = session or f"session-{number}", self._folder / f"{number}.truth"
        options = {
            "kind": kind,
            "session": session,
            "serial": number * TURNS_IN_A_PROCESS,
            "turns": 1 if kind == "codex" else TURNS_IN_A_PROCESS,
            "model": MODEL,
            "folder": str(self._sidecar.home / "gateway" / kind),
            "workspace": str(self._folder),
            "hook": self.hook,
            "transcript": str(self._folder / f"{session}.jsonl"),
            "truth": str(truth),
        } | options
        process = subprocess.Popen(
            [kind, "exec", json.dumps(options)],
            executable=program("node"),
            cwd=self._folder,
            env=self._sidecar.env,
            stdin=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
        )
        self.all.append(agent := Agent(kind, session, process, truth))
        return agent

    def turns(self):
        turns = {}
        for agent in self.all:
            for fact in agent.facts():
                turns.setdefault(fact["serial"], Turn(fact["serial"], agent.kind, agent.session)).facts.append(fact)
        return list(turns.values())
