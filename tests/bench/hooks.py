"""100 tool calls in Claude Code and Codex: guarded, against a mod or hooks that do nothing."""

import json
import shlex
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from sidecar.harnesses.codex.harness import TIMEOUTS
from tests.bench.lab import check
from tests.harnesses.claude_code.driver import ClaudeCode
from tests.harnesses.codex.driver import Codex
from tests.harnesses.model import Step
from tests.harnesses.network import loopback_only
from tests.support.sidecar import Sidecar

CALLS, ROUNDS = 100, 5
IDLE_MOD = """export function register(on) {
  on('turn.step', async function* ($, e, next) { return yield* next(e) })
  on('tool.call', ($, e, next) => next(e))
}"""


def do_nothing(agent):
    """Installs the rival, and returns the flags that it needs. Codex's hook starts the same interpreter as ours."""
    if agent.name == "codex":
        group = {"hooks": [{"type": "command", "command": f"exec {shlex.quote(sys.executable)} -I -S -c pass"}]}
        (agent.home / ".codex/hooks.json").write_text(json.dumps({"hooks": {event: [group] for event in TIMEOUTS}}))
        return ["--dangerously-bypass-hook-trust"]
    files = {
        ".claude-plugin/plugin.json": '{"name": "idle"}',
        "hooks/hooks.json": '{"modules": ["./register.js"]}',
        "hooks/register.js": IDLE_MOD,
    }
    for name, text in files.items():
        file = agent.home / ".claude/skills/idle" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return []


def seconds_for(agent, flags):
    steps = [Step(f"Now for number {n}.", [agent.shell(f"echo {n}")]) for n in range(CALLS)]
    began = time.perf_counter()
    run = agent.run([*steps, Step("done")], *flags)
    assert run.stdout.strip() == "done" and "not guarding" not in run.stderr, run.stderr
    return time.perf_counter() - began


def main():
    for kind in (ClaudeCode, Codex):
        with loopback_only(), ExitStack() as stack:
            folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
            guarded, idle = (stack.enter_context(kind(stack.enter_context(Sidecar(each)))) for each in folders)
            guarded.install()
            guarded.sidecar.start()
            flags = do_nothing(idle)
            pairs = [(seconds_for(guarded, []), seconds_for(idle, flags)) for _ in range(ROUNDS)]
            assert [turn["toolCalls"] for turn in guarded.sidecar.turns(ROUNDS)] == [CALLS] * ROUNDS
        own, bare = map(statistics.median, zip(*pairs, strict=True))
        check(f"{kind.name} ({own:.1f} s) against doing nothing ({bare:.1f} s)", own / bare, "<=", 1.15)
