"""Secrets are planted wherever an agent meets them, and looked for on the bus and in every file that we write."""

import json

import msgspec

from tests.harnesses.checks import guard, overhearing, served, tokens
from tests.harnesses.model import Step
from tests.support.waiting import until

CONTENT, ARGUMENT = "planted-content-0d5f", "planted-argument-77c1"
"""The first must not cross the bus. Neither may reach the disk."""


def work(agent, prefix):
    """Steps that change four files. The here-document has 21 bytes."""
    commands = [
        f"TOKEN={ARGUMENT} ls --password={ARGUMENT}; cat .env",
        f"cat > {prefix}1.txt <<'EOF'\n{CONTENT}\nEOF",
        f"echo {CONTENT} > {prefix}2.txt && TOKEN={ARGUMENT} touch {prefix}3.txt",
    ]
    calls = [agent.write(f"{prefix}0.txt", CONTENT), *map(agent.shell, commands)]
    return [Step(f"I see {CONTENT}", calls=[call]) for call in calls]


def leaks(sidecar):
    """The files that hold a secret. Checkpoints are meant to hold the workspace's content."""
    tops = (sidecar.home, sidecar.dsh_home / "sidecar", sidecar.user_home / ".claude" / "skills")
    files = [file for top in tops for file in top.rglob("*") if file.is_file() and "checkpoints" not in file.parts]
    return [file for file in (*files, sidecar.log_file) if b"planted-" in file.read_bytes()]


def budgets(sidecar):
    """The files that the budget has charged to each session."""
    states = [msgspec.msgpack.decode(row["value"], strict=False) for row in sidecar.sql("SELECT value FROM state")]
    return sorted(len(state["budget"]["files"]) for state in states if "budget" in state)


def test_no_secret_is_written_down_and_what_ran_with_the_daemon_away_is_charged_to_the_budget(agent):
    sidecar = guard(agent, '[log]\nlevel = "debug"')
    (agent.workspace / ".env").write_text(f"KEY={CONTENT}\n")

    with overhearing(sidecar) as heard:
        assert agent.run([*work(agent, "up"), Step("done")], prompt=f"go {CONTENT}").returncode == 0
        sidecar.turns(1)
    sidecar.kill()  # which leaves the write-ahead log, with every version of each page
    assert agent.run([*work(agent, "away"), Step("done")], prompt=f"go {CONTENT}").returncode == 0

    bus = b"".join(heard).decode()
    assert len(agent.files()) == 8
    assert "#21 bytes" in bus and CONTENT not in bus
    waiting = [*sidecar.home.glob("gateway/*/missed/*"), *sidecar.dsh_home.glob("sidecar/spool/*")]
    assert any(b"away3.txt" in file.read_bytes() for file in waiting)
    assert leaks(sidecar) == []

    sidecar.start()
    until(lambda: tokens(sidecar.turns()) == served(agent.model), "the usage")
    until(lambda: budgets(sidecar) == [4, 4], "both runs' files in the budget")
    sidecar.kill()
    assert leaks(sidecar) == []
    (salt,) = {event["salt"] for event in calls_in(heard) if event.get("salt")}
    assert not any(salt.encode() in file.read_bytes() for file in sidecar.home.rglob("*") if file.is_file())


def test_a_digest_is_the_same_in_each_run_on_a_host_and_differs_on_another(agent):
    def digests():
        with overhearing(sidecar) as heard:
            turns = len(sidecar.turns())
            agent.run([Step(calls=[agent.shell("echo hunter2")]), Step("done")])
            sidecar.turns(turns + 1)
        (call,) = calls_in(heard)[-1:]
        return call["digest"], call["salt"]

    sidecar = guard(agent)
    first, second = digests(), digests()
    sidecar.stop()
    (sidecar.home / "digest-key").unlink()
    agent.install()
    sidecar.start()

    assert first == second
    assert not set(first) & set(digests())


def calls_in(payloads):
    frames = [json.loads(payload) for payload in payloads if payload]
    return [event for frame in frames for event in frame.get("events", ()) if event["type"] == "tool_call"]
