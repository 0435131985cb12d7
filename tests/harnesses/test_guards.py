"""The budget, the loop guard and the ledger, with each real harness."""

import pytest

from tests.harnesses.checks import guard, overhearing, served, tokens
from tests.harnesses.model import Step

SECRETS = ("secret-prompt", "secret-content", "secret-output", "secret-reply")


@pytest.mark.each_mode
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
    steps = [
        Step(calls=[agent.read("notes")]),
        *looping,
        writing[0],
        *agent.delegate("SUB secret-prompt"),
        writing[2],
        Step("secret-reply"),
    ]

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
