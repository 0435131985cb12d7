"""The budget, the loop guard and the ledger, with the real Claude Code and Codex."""

import pytest

from tests.harnesses.checks import guard, overhearing, served, tokens
from tests.harnesses.model import Step

SECRETS = ("secret-prompt", "secret-content", "secret-output", "secret-reply")


@pytest.mark.parametrize("agent", ["claude", "codex", "codex-direct"], indirect=True)
def test_a_prompt_writes_12_of_14_files_and_the_next_has_a_fresh_budget(agent):
    sidecar = guard(agent)
    usage = {"cache_read": 500, "cache_write": 30}
    steps = [Step(calls=[agent.write(f"{n:02}.txt")], usage=usage | {"output": n + 1}) for n in range(14)]

    run = agent.run([*steps, Step("done")])

    assert (run.returncode, run.stdout.strip()) == (0, "done"), run.stderr
    assert agent.files() == [f"{n:02}.txt" for n in range(12)]
    assert "budget" in agent.model.heard().lower()
    (first,) = sidecar.turns(1)
    assert (first["harness"], first["reason"], first["toolCalls"]) == (agent.name, "completed", 12)
    assert (first["modelCalls"], first["denials"], first["gap"]) == (15, {"budget": 2}, False)

    agent.run([Step(calls=[agent.write("12.txt")]), Step("done")], *agent.resume(first["session"]))

    assert len(agent.files()) == 13
    turns = sidecar.turns(2)
    assert [(turn["session"], turn["turn"], turn["prompt"]) for turn in turns] == [
        (first["session"], n, n) for n in (1, 2)
    ]
    assert tokens(turns) == served(agent.model)


def test_a_loop_is_denied_a_subagent_is_charged_to_its_prompt_and_no_content_is_kept(agent):
    sidecar = guard(
        agent, '[log]\nlevel = "debug"\n[budget]\nmax_files = 2\nscope = "prompt"\n[guards]\nretry_action = "warn"'
    )
    (agent.workspace / "notes").write_text("secret-output")
    looping = [Step(calls=[agent.shell("cat notes; exit 3")]) for _ in range(6)]
    writing = [Step(calls=[agent.write(name, "secret-content")]) for name in ("a.txt", "b.txt", "c.txt")]
    steps = [*looping, writing[0], *agent.delegate("SUB secret-prompt"), writing[2], Step("secret-reply")]

    with overhearing(sidecar) as frames:
        run = agent.run(steps, prompt="secret-prompt", SUB=[*writing[1:], Step("sub done")])
        root, subagent = sidecar.turns(2)

    assert run.returncode == 0, run.stderr
    assert root["denials"].get("loop")
    assert root["denials"]["budget"] == 1, "the subagent's result refills nothing"
    assert agent.files() == ["a.txt", "b.txt"]
    assert (subagent["parent"], subagent["prompt"], subagent["denials"]) == (root["session"], 1, {"budget": 1})
    assert tokens([root, subagent]) == served(agent.model)
    kept = [file.read_bytes() for file in (sidecar.log_file, *sidecar.home.rglob("*")) if file.is_file()]
    assert b"tool_done" in b"".join(frames)
    assert [secret for secret in SECRETS if any(secret.encode() in each for each in (*frames, *kept))] == []


def test_a_background_result_refills_no_budget_and_hour_long_cache_writes_have_their_price(claude):
    prices = '[prices.models."claude-opus-5-6"]\ninput = 0\noutput = 0\ncache_write = 1000\ncache_write_1h = 2000\n'
    sidecar = guard(claude, f"[budget]\nmax_files = 1\n{prices}")
    spawn = ("Agent", {"description": "work", "prompt": "SUB work", "run_in_background": True})
    first = Step(calls=[claude.write("a.txt"), spawn], usage={"cache_write": 30, "cache_write_1h": 40})
    after_the_turn = Step("sub done", before=lambda: sidecar.turns(1))

    claude.run([first, Step("waiting"), Step(calls=[claude.write("b.txt")]), Step("done")], SUB=[after_the_turn])

    assert claude.files() == ["a.txt"]
    turns = sidecar.turns(3)
    assert {turn["prompt"] for turn in turns} == {1}
    assert (float(turns[0]["costUsd"]), turns[2]["denials"]) == (0.11, {"budget": 1})


def test_claude_code_resumes_after_provider_errors_and_goes_on_after_its_fourth_cut(claude):
    sidecar = guard(claude, "[resume]\nfirst_wait_ms = 50")
    cuts = [Step(f"part {n}", cut=True) for n in range(4)]

    run = claude.run([Step(status=529), Step(status=429), *cuts, Step("done")])

    assert (run.returncode, run.stdout.split()[-1]) == (0, "done"), run.stderr
    assert "the provider failed (SERVER, HTTP 529)" in run.stderr
    cut, continued = sidecar.turns(2)
    assert (cut["resumes"], cut["reason"], continued["continued"], continued["prompt"]) == (2, "max-tokens", True, 1)


def test_a_patch_counts_each_file_once_and_a_failed_one_counts_nothing(codex):
    sidecar = guard(codex, "[budget]\nmax_files = 3")
    through_shell = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: c.txt\n+x\n*** End Patch\nEOF"
    calls = [
        codex.patch("*** Update File: missing.txt\n@@\n-a\n+b"),
        codex.patch("*** Add File: a.txt\n+x\n*** Add File: b.txt\n+x"),
        codex.patch("*** Update File: a.txt\n@@\n-x\n+y\n*** Add File: d.txt\n+x\n*** Add File: e.txt\n+x"),
        codex.shell(through_shell),
        codex.write("f.txt"),
    ]

    codex.run([*(Step(calls=[call]) for call in calls), Step("done")])

    assert codex.files() == ["a.txt", "b.txt", "c.txt"]
    assert sidecar.turns(1)[0]["denials"] == {"budget": 2}
