"""Each harness's terminal, in tmux."""

import pytest

from tests.harnesses.checks import PRICES, guard
from tests.harnesses.model import Step


@pytest.mark.needs("terminal")
def test_a_cap_ends_a_turn_in_the_terminal_and_the_next_prompt_runs(agent):
    sidecar = guard(agent, f"[spend]\nmax_usd_per_prompt = 0.25\n{PRICES}")
    agent.model.script(agent.writes(9))
    terminal = agent.terminal()

    terminal.type("first prompt")

    terminal.wait_for("spend cap reached")
    assert sidecar.turns(1)[0]["reason"] == "stopped"
    assert len(agent.model.requests) <= 3 + agent.late_steps
    agent.model.script([Step("still here")])
    terminal.type("second prompt")
    terminal.wait_for("still here")
