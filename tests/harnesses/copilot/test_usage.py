"""The requests of which Copilot CLI writes the usage late, or never."""

import json
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

from sidecar.harnesses.copilot.adapter import DATABASE, USAGE
from tests.harnesses.checks import PRICES, guard, tokens
from tests.harnesses.copilot.driver import Copilot
from tests.harnesses.model import Step
from tests.support.waiting import until

SUBAGENT = {"agentId": "helper", "parentAgentId": "root"}


def fire(agent, event, **fields):
    [hook] = json.loads((agent.config_folder / "hooks/dsh-sidecar.json").read_text())["hooks"][event]
    payload = {"sessionId": "root", "cwd": str(agent.workspace), "timestamp": time.time_ns() // 10**6} | fields
    options = {"input": json.dumps(payload), "env": agent.env, "capture_output": True, "text": True}
    return subprocess.run(hook["command"], shell=True, **options).stdout


def write_row(agent):
    with closing(sqlite3.connect(agent.config_folder / DATABASE)) as db, db:
        columns = f"id INTEGER PRIMARY KEY, session_id, agent_id, created_at, initiator, {USAGE}"
        db.execute(f"CREATE TABLE IF NOT EXISTS assistant_usage_events ({columns})")
        row = "NULL, 'root', 'helper', ?, 'agent', 'claude-opus-5-6', 100, 20, 0, 0, 1, 'tool_calls'"
        db.execute(f"INSERT INTO assistant_usage_events VALUES ({row})", [datetime.now(UTC).isoformat()])


def test_a_row_that_is_written_while_a_call_runs_leaves_that_call_charged_to_the_budget(sidecar):
    """A subagent's row is late only on a busy machine, so the test writes it, and the payloads too."""
    with Copilot(sidecar) as agent:
        guard(agent, f"[budget]\nmax_files = 1\n{PRICES}")
        (agent.config_folder / "session-state/root").mkdir(parents=True)
        first, second = ({"toolName": "create", "toolArgs": agent.write(name)[1]} | SUBAGENT for name in "ab")
        fire(agent, "userPromptSubmitted", prompt="go")
        fire(agent, "userPromptSubmitted", prompt="help", **SUBAGENT)

        assert "deny" not in fire(agent, "preToolUse", **first)
        write_row(agent)
        (agent.workspace / "a").write_text("x")
        fire(agent, "postToolUse", **first)

        assert "deny" in fire(agent, "preToolUse", **second)
        fire(agent, "agentStop", **SUBAGENT)
        (turn,) = sidecar.turns(1)
        assert (turn["blocked"], tokens([turn])) == (1, {"input": 100, "output": 20})


def test_a_compaction_that_the_exit_cancels_is_estimated_live_and_in_an_import(sidecar, folder):
    with Copilot(sidecar) as agent:
        guard(agent)
        asked, over, answer = threading.Event(), threading.Event(), agent.model.answer
        summary = Step("too late", before=lambda: (asked.set(), over.wait(60)))
        agent.model.answer = lambda body: summary if "being compacted" in str(body["messages"][-1]) else answer(body)
        agent.env["COPILOT_PROVIDER_MAX_PROMPT_TOKENS"] = "128000"
        long = {"input": 110_000}
        steps = [
            Step(calls=[agent.write("a.txt")], usage=long),
            Step("done", usage=long, before=lambda: asked.wait(60)),
        ]

        agent.run(steps)
        over.set()

        expected = {"input": 220_000, "output": 40, "cacheRead": 110_020}
        until(lambda: tokens(sidecar.turns(1)) == expected, "the estimate")
        assert sidecar.turns()[0]["estimated"]
        fresh = {"SIDECAR_HOME": str(folder / "fresh")}
        sidecar.cli("import", "--logs", env=fresh)
        assert tokens([json.loads(sidecar.cli("turns", "--json", env=fresh).stdout)]) == expected
