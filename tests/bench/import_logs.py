"""`sidecar import --logs` of Claude Code's transcripts, a report and a second import, each against ccusage.

The transcripts are 1,000 MB, or BENCH_LOG_MB. npm installs ccusage into a scratch folder. Times are wall clock, of
whole commands, with the files in the page cache.
"""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import psutil

from policies.facts import DAY_MS
from sidecar.days import now_ms
from tests.bench.lab import MIB, Figure, Lab, check
from tests.harnesses.network import loopback_only
from tests.replay.claude_logs import ClaudeLog
from tests.support.dsh import ROOT
from tests.support.sidecar import Sidecar

CCUSAGE = "ccusage@20.0.24"
MEGABYTES = int(os.environ.get("BENCH_LOG_MB", "1000"))
ROUNDS = 3
MODELS = ("claude-opus-4-6", "claude-sonnet-4-6", "claude-haiku-4-5-20251001")
CODE = "".join(path.read_text() for path in sorted((ROOT / "policies").glob("*.py")))


def text(chance, median):
    """Real code, with its quotes and line breaks. Lengths are log-normal."""
    length = min(int(median * chance.lognormvariate(0, 1.1)) + 1, 60_000)
    start = chance.randrange(len(CODE) - length)
    return CODE[start : start + length]


def step(log, chance, model, context):
    """Of ten calls, four read, four run a command and two edit. The harness keeps a second copy of each result."""
    file, kind = f"{log.cwd}/src/module_{chance.randrange(99)}.py", chance.randrange(10)
    if kind < 4:
        use, output = ("Read", {"file_path": file}), text(chance, 3000)
        details = {"type": "text", "file": {"filePath": file, "content": output}}
    elif kind < 8:
        use, output = ("Bash", {"command": text(chance, 80), "description": "Run the tests"}), text(chance, 600)
        details = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
    else:
        edit = {"file_path": file, "old_string": text(chance, 250), "new_string": text(chance, 400)}
        use, output = ("Edit", edit), f"The file {file} has been updated successfully."
        details = edit | {"originalFile": text(chance, 7000), "structuredPatch": edit["new_string"].splitlines()}
    said = {
        name: text(chance, size) if chance.random() < 0.4 else "" for name, size in (("text", 120), ("thinking", 400))
    }
    tokens = (chance.randrange(1, 9), chance.randrange(50, 900), context, chance.randrange(3000))
    log.step(
        *[use] * chance.choice((1, 1, 1, 1, 2)), output=output, details=details, model=model, tokens=tokens, **said
    )


def work(log, chance, prompts):
    model = chance.choice(MODELS)
    for _ in range(prompts):
        log.prompt(text(chance, 150), ms=chance.randrange(10_000, 600_000))
        for _ in range(int(chance.expovariate(1 / 12))):
            step(log, chance, model, 15_000 + 400 * len(log.entries) % 170_000)
        log.reply(text(chance, 600), model=model)
    return log


def save(home, size):
    """A year of sessions in 12 projects. One in three has a subagent, and one in twenty a fork. Returns the tokens."""
    chance, tokens, written, lines, files = random.Random(1), 0, 0, 0, 0
    while written < size:
        at, cwd = now_ms() - chance.randrange(DAY_MS, 360 * DAY_MS), f"/home/me/project-{chance.randrange(12)}"
        logs = [main := work(ClaudeLog(at=at, cwd=cwd), chance, chance.randint(1, 15))]
        logs += [work(main.subagent(f"a{files:07x}"), chance, 1)] if chance.random() < 1 / 3 else []
        logs += [work(main.fork(), chance, 3)] if chance.random() < 1 / 20 else []
        for log in logs:
            written += log.save(home).stat().st_size
            tokens, lines, files = tokens + log.tokens, lines + len(log.entries), files + 1
    print(f"  {written / 1e6:,.0f} MB in {files:,} files of {lines:,} lines")
    return tokens


def measure(command, env):
    """Seconds, the peak MiB of the process and its children together, and what it printed."""
    peak, ended, began = 0, Event(), time.perf_counter()

    def watch():
        nonlocal peak
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (run, *run.children(recursive=True))))

    with psutil.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as run:
        Thread(target=watch).start()
        printed = run.communicate()[0]
        ended.set()
    assert not run.returncode, command
    return time.perf_counter() - began, peak / MIB, printed


@contextmanager
def prepared():
    """Yields the sidecar, the commands, their environment and the tokens in the logs."""
    with Lab() as lab:
        npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--no-save", "--prefix", lab.folder, CCUSAGE]
        subprocess.run(npm, check=True)
        sidecar = Sidecar(lab.folder)
        kept = ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "SIDECAR_HOME", "DSH_HOME", "PATH")
        env = {name: sidecar.env[name] for name in kept}
        tokens = save(Path(env["CLAUDE_CONFIG_DIR"]), MEGABYTES * 10**6)
        ccusage = [lab.folder / "node_modules/.bin/ccusage", "claude", "daily", "--offline"]
        commands = {
            "ccusage": ccusage,
            "import": [*sidecar.command, "import", "--logs"],
            "report": [*sidecar.command, "report", "--since", "365d"],
            "second import": [*sidecar.command, "import", "--logs"],
        }
        with loopback_only():
            yield sidecar, commands, env, tokens


def runs():
    with prepared() as (sidecar, commands, env, tokens):
        while True:
            shutil.rmtree(sidecar.home)
            theirs, ours = (measure(commands[name], env)[0] for name in ("ccusage", "import"))
            assert sidecar.sql("SELECT sum(tokens) AS tokens FROM turns")[0]["tokens"] == tokens
            print(f"  {ours:.2f} s against {theirs:.2f} s")
            yield [Figure("The first import's time, over ccusage's", ours / theirs, "<=", 2)]


def main():
    with prepared() as (sidecar, commands, env, tokens):
        rounds = []
        for _ in range(ROUNDS):
            shutil.rmtree(sidecar.home)
            rounds.append({name: measure(command, env) for name, command in commands.items()})
        theirs = json.loads(measure([*commands["ccusage"], "--json"], env)[2])["totals"]
        [ours] = sidecar.sql("SELECT sum(tokens) AS tokens, sum(cost) / 1e9 AS cost FROM turns")
    assert ours["tokens"] == tokens
    print(f"  the ledger: {tokens:,} tokens, as written, for ${ours['cost']:,.2f}")
    print(f"  ccusage:    {theirs['totalTokens']:,} tokens, for ${theirs['totalCost']:,.2f}")
    seconds = {name: min(each[name][0] for each in rounds) for name in commands}
    memory = {name: max(each[name][1] for each in rounds) for name in commands}
    for name in commands:
        print(f"  {name:<16}{seconds[name]:6.2f} s {memory[name]:7.1f} MiB")
    check("the import against ccusage", seconds["import"] / seconds["ccusage"], "<=", 2)
    check("its memory", memory["import"], "<=", 200, " MiB")
    for name in ("report", "second import"):
        check(f"the {name} against ccusage", seconds[name] / seconds["ccusage"], "<=", 1)
