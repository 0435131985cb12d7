"""Claude Code's terminal."""

import re

from tests.harnesses.checks import PRICES, guard
from tests.harnesses.model import Step


def test_claude_code_shows_a_line_after_each_turn_and_escape_ends_a_hold(claude):
    sidecar = guard(claude, f'[spend]\nmax_usd_per_prompt = 0.25\nat_cap = "wait"\n{PRICES}')
    writes = [Step(calls=[claude.write(f"{n}.txt")]) for n in range(5)]
    claude.model.script([writes[0], Step("done"), *writes[1:4], Step("done again")])
    terminal = claude.terminal()

    terminal.type("first prompt")
    terminal.wait_for("2 steps · 1 tool call · 1 file changed · 240 tokens · about $0.20")
    terminal.type("second prompt")
    terminal.wait_for("Held by dsh-sidecar")
    terminal.tmux("send-keys", "Escape")
    assert sidecar.turns(2)[1]["reason"] == "aborted"
    terminal.type("third prompt")

    terminal.wait_for("1 step · 0 tool calls")
    assert [turn["prompt"] for turn in sidecar.turns(3)] == [1, 2, 3]

    spawn = ("Agent", {"description": "work", "prompt": "SUB work", "run_in_background": True})
    after_the_turn = Step("worked", usage={"input": 10}, before=lambda: sidecar.turns(4))
    claude.model.script([Step(calls=[spawn]), Step("waiting"), Step("done")], SUB=[after_the_turn])
    terminal.type("fourth prompt")
    terminal.wait_for("390 tokens · about $0.31, for the whole prompt, with 1 subagent")
    assert not re.search("cannot spool|not guarding|answers again", terminal.screen()), terminal.screen()
