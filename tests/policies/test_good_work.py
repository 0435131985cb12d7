"""The guards leave healthy work alone, and are not fooled by work that only looks busy."""

import pytest

from sidecar.demo.tools import bash, edit, read, write
from sidecar.protocol import wire
from tests.policies.test_unattended import in_steps


def raw_call(session, tool, text, ms=0, **fields):
    """Makes a call whose text is given as it travels. Returns whether it was denied."""
    session.rig.ids += 1
    name, sizes = f"call{session.rig.ids}", {"content": 10, "patch": 10}
    question = {"call": name, "tool": tool, "digest": session.rig.ids, "text": text, "sizes": sizes}
    answer = session.send(wire.ToolCall, can_background=True, **question)
    answer.call = name
    return session.finish(answer, ms=ms, **fields).denied


@pytest.mark.parametrize(
    ("path", "free"),
    [
        ("/home/me/.claude/plans/a-plan.md", True),
        ("/conf [2]/plans/a-plan.md", True),
        ("/home/me/.claude/projects/-repo/memory/MEMORY.md", True),
        ("/home/me/.claude/settings.json", False),
        ("/home/me/.claude/plans/../../notes.md", False),
        ("/repo/docs/plans/a-plan.md", False),
    ],
)
def test_a_harness_s_own_files_are_free(rig, path, free):
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session(harness="claude-code", abilities=["deny"], home="/conf [2]/")

    assert not raw_call(session, "Write", {"file_path": path})
    assert raw_call(session, "Write", {"file_path": "/repo/a.py"}) != free


def test_a_file_that_moves_counts_once_without_git_too(rig):
    rig.configure("[budget]\nmax_files = 2")
    session = rig.session(harness="codex", abilities=["deny"])

    assert not raw_call(session, "Bash", {"command": "mv a.py b.py"})
    assert not raw_call(session, "apply_patch", {"paths": "c.py\nd.py", "moves": "c.py\nd.py"})
    assert raw_call(session, "Bash", {"command": "mv e.py /elsewhere/e.py"})


@pytest.mark.parametrize(
    ("promoted", "timeout", "denied"),
    [
        (False, 300_000, False),
        (False, 150_000, True),
        (False, None, True),
        (True, 210_000, True),
        (True, 400_000, False),
    ],
)
def test_a_slow_command_runs_again_if_its_timeout_is_long_enough(rig, promoted, timeout, denied):
    given = {"timeout": timeout} if timeout else {}
    claude, dsh = rig.session(harness="claude-code"), rig.session("other", workspace="/other")
    raw_call(claude, "Bash", {"command": "make test"}, ms=200_000, promoted=promoted)
    dsh.call(bash("make test"), ms=200_000, promoted=promoted)

    assert raw_call(claude, "Bash", {"command": "make test", **given}) == denied
    assert dsh.call(bash("make test", **({"timeoutMs": timeout} if timeout else {}))).denied == denied


def test_the_gap_between_the_step_gate_s_notices_doubles_within_a_turn(rig):
    session = rig.session()

    def noticed_at(calls):
        return [n for n in range(calls) if session.call(read(f"{rig.ids}")).notices]

    assert noticed_at(60) == [8, 24, 56]
    session.step(text_chars=20)
    assert noticed_at(70) == [64]
    session.end().prompt()
    assert noticed_at(10) == [8]


def test_near_a_cap_that_waits_only_the_person_is_told(rig):
    price = '[prices.models."m"]\ninput = 1000\noutput = 0\n'
    rig.configure(f'[spend]\nmax_usd_per_day = 1\nat_cap = "wait"\n{price}')
    holding, other = rig.session(abilities=["deny", "notice", "stop", "step", "hold"]), rig.session("other")
    holding.step(model="m", input=850)

    assert holding.step(model="m").notices == holding.call(read("a")).notices == []
    assert "Spend cap nearly reached" in rig.decisions("alert")[0][1]
    assert "Wrap up" in other.step(model="m").notices[0]  # it cannot be held, so it will be stopped


def rounds_with_compactions(session, steps_of, compact_after):
    marks = []
    for number in range(8):
        marks.append("")
        for index, step in enumerate(steps_of(number)):
            marks[-1] += in_steps(session, step)
            if index in compact_after:
                session.send(wire.Compaction)
    return marks


@pytest.mark.parametrize("compact_after", [{2}, {0, 2}, {0, 1, 2}])
def test_a_cycle_of_reads_is_denied_although_each_round_is_compacted(rig, compact_after):
    cycle = [(read(name), {"output": name}) for name in "abc"]

    marks = rounds_with_compactions(rig.session(), lambda _: cycle, compact_after)

    assert marks[:4] == ["...", "...", "...", "xxx"]
    assert "repeated after 2 compactions" in rig.decisions("deny")[0][1]


@pytest.mark.parametrize("work", [lambda n: read(f"new{n}"), lambda n: edit("a", "x", str(n))], ids=["reads", "edits"])
def test_work_that_moves_on_may_read_its_notes_after_every_compaction(rig, work):
    marks = rounds_with_compactions(rig.session(), lambda n: [(read("notes"), {"output": "n"}), (work(n), {})], {1})

    assert set(marks) == {".."}


@pytest.mark.parametrize(
    ("harness", "step"),
    [
        ("dsh", lambda n: (bash(f"echo 'still at it, {n}'; true"), {})),
        ("dsh", lambda n: (("think", {"thought": n}), {"echoed": True})),
        ("dsh", lambda n: (("todo_write", {"reworded": n}), {})),
        ("claude-code", lambda n: (("Monitor", {"command": f"tail -f {n}"}), {"ms": 600})),
        ("claude-code", lambda n: (("ScheduleWakeup", {"delaySeconds": n}), {})),
    ],
    ids=["echo", "a tool that echoes", "a plan", "Monitor", "ScheduleWakeup"],
)
def test_calls_that_tell_the_model_nothing_are_idle(rig, harness, step):
    assert in_steps(rig.session(harness=harness), *map(step, range(40))) == "." * 30 + "S"


def test_starting_the_same_background_command_again_is_idle(rig):
    starts = [(bash("make watch", run_in_background=True), {}), (read("a"), {"output": "same"})] * 30

    assert in_steps(rig.session(), *starts).endswith("S")


@pytest.mark.parametrize("command", ["echo $(cat {n})", "echo {n} | wc -c", "make {n} && echo ok", "echo {n} > /tmp/a"])
def test_a_command_that_does_more_than_echo_is_progress(rig, command):
    steps = [(bash(command.format(n=n)), {"echoed": True}) for n in range(40)]

    assert set(in_steps(rig.session(), *steps, (write("a"), {}))) == {"."}
