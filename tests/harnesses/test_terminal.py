"""Each program's terminal, in tmux."""

from tests.harnesses.checks import PRICES, guard
from tests.harnesses.model import Step


def test_claude_code_shows_a_line_after_each_turn_and_escape_ends_a_hold(claude):
    sidecar = guard(claude, f'[spend]\nmax_usd_per_prompt = 0.25\nat_cap = "wait"\n{PRICES}')
    writes = [Step(calls=[claude.write(f"{n}.txt")]) for n in range(5)]
    claude.model.script([writes[0], Step("done"), *writes[1:4], Step("done again")])
    terminal = claude.terminal()

    terminal.type("first prompt")
    terminal.wait_for("2 steps · 1 tool call · 240 tokens · about $0.20")
    terminal.type("second prompt")
    terminal.wait_for("Held by dsh-sidecar")
    terminal.tmux("send-keys", "Escape")
    assert sidecar.turns(2)[1]["reason"] == "aborted"
    terminal.type("third prompt")

    terminal.wait_for("1 step · 0 tool calls")
    assert [turn["prompt"] for turn in sidecar.turns(3)] == [1, 2, 3]


def test_a_cap_interrupts_codexs_root_and_subagent_and_leaves_its_server_running(codex):
    sidecar = guard(codex, f"[spend]\nmax_usd_per_prompt = 0.55\n{PRICES}")
    own, delegated = ([Step(calls=[codex.write(f"{name}{n}.txt")]) for n in range(12)] for name in "ab")
    spawn, _ = codex.delegate("SUB work")
    own[0].before = lambda: sidecar.turns(1)  # the subagent reaches the cap first
    codex.model.script([spawn, *own], SUB=delegated)
    terminal = codex.terminal()

    terminal.type("first prompt")

    terminal.wait_for("Stopped by dsh-sidecar: spend cap reached")
    assert [(turn["reason"], bool(turn["parent"])) for turn in sidecar.turns(2)] == [
        ("stopped", False),
        ("stopped", True),
    ]
    assert len(codex.model.requests) <= 9
    codex.model.script([Step("still here")])
    terminal.type("second prompt")
    terminal.wait_for("still here")
