"""What Claude Code pays for besides its steps, against its own account of the cost."""

import json

import pytest

from tests.harnesses.checks import guard
from tests.harnesses.model import Step

SESSION = "11111111-1111-4111-8111-111111111111"
WITHHOLDS_RECORDS = (
    "export const register = (on) => on('telemetry.log', { to: 'collector' }, () => ({ value: undefined }))"
)


def cost(turns):
    return sum(float(turn["costUsd"]) for turn in turns)


def withhold_records(claude):
    """Loads a mod ahead of ours that keeps the telemetry records from it, as an organization's guard does."""
    files = {
        ".claude-plugin/plugin.json": '{"name": "a-guard"}',
        "hooks/hooks.json": '{"modules": ["./register.js"]}',
        "hooks/register.js": WITHHOLDS_RECORDS,
    }
    for name, text in files.items():
        (file := claude.home / "guard" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    claude.env["CLAUDE_CODE_PLUGIN_DIRS"] = str(claude.home / "guard")


@pytest.mark.parametrize("recorded", [True, False])
def test_a_session_with_a_search_a_goal_subagents_and_a_compaction_costs_what_claude_code_says(claude, recorded):
    sidecar = guard(claude)
    if not recorded:
        withhold_records(claude)
    claude.env["CLAUDE_CODE_ENDPOINT_SERVES_WEB_SEARCH"] = "1"
    claude.model.title = Step('{"ok": true, "reason": "met"}', usage={"input": 7_000})  # the goal's judge
    search = [
        Step(calls=[("WebSearch", {"query": "the docs"})], usage={"cache_write": 9_000, "cache_write_1h": 4_000}),
        Step("found", usage={"input": 50_000}, raw_usage={"server_tool_use": {"web_search_requests": 9}}),
    ]
    steps = [*search, *claude.delegate("ONE"), *claude.delegate("TWO"), Step("done", usage={"cache_read": 13_000})]
    work = {name: [Step("worked", usage={"input": 20_000, "output": 2_000})] for name in ("ONE", "TWO")}
    summaries = [Step("<summary>All done.</summary>", usage={"input": 30_000})] * 2
    as_json = ("--output-format", "json")

    claude.run(steps, "--allowedTools", "WebSearch", "--session-id", SESSION, prompt="/goal be done", **work)
    run = claude.run(summaries, *claude.resume(SESSION), *as_json, prompt="/compact")

    own = json.loads(run.stdout)["total_cost_usd"]
    turns = sidecar.turns(4)
    assert own > 0.7
    assert cost(turns) == pytest.approx(own, rel=0.001)
    assert (sum(turn["tokens"]["input"] for turn in turns) >= 127_000) == recorded


def test_an_advisor_is_charged_under_its_own_model_and_fast_mode_at_its_own_price(claude):
    sidecar = guard(claude)
    advice = {"type": "advisor_message", "model": "claude-opus-4-8", "input_tokens": 100_000, "output_tokens": 4_000}
    advice |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    advised = Step(
        "done", server_calls=["advisor"], usage={"input": 10_000, "output": 1_000}, raw_usage={"iterations": [advice]}
    )
    fast = Step("done", usage={"input": 100_000, "output": 10_000}, raw_usage={"speed": "fast"})

    claude.run([advised], "--model", "claude-sonnet-4-6")
    claude.run([advised], "--model", "claude-sonnet-4-6", "--no-session-persistence")
    claude.run([fast], "--model", "claude-opus-4-8", "--settings", '{"fastMode": true}')

    turns = sidecar.turns(3)
    assert [float(turn["costUsd"]) for turn in turns] == [0.645, 0.645, 1.5]
    by_model = {use["model"]: float(use["costUsd"]) for use in turns[0]["models"]}
    assert by_model == {"claude-sonnet-4-6": 0.045, "claude-opus-4-8": 0.6}
