"""Loops are seen across rounds, compactions and exempt tools, and work that makes progress is left alone."""

import pytest

from policies.facts import DAY_MS, Facts
from sidecar.demo.tools import bash, edit, read, write

FAILING = bash("echo FAILED; exit 1")


@pytest.fixture
def session(rig):
    return rig.session()


def in_steps(session, *steps):
    """Each step is a call and the fields of its result. `.` ran, `x` was denied, and `S` is a stop, which ends it."""
    marks = ""
    for use, result in steps:
        if session.step(text_chars=20).command == "stop":
            return marks + "S"
        marks += ".x"[session.call(use, **result).denied]
    return marks


def rounds_until_stopped(session, steps_of, limit):
    for number in range(1, limit + 1):
        marks = in_steps(session.end().prompt("goal"), *steps_of(number))
        assert "x" not in marks
        if "S" in marks:
            return number
        session.step(text_chars=20)
    return None


def state_size(rig):
    return rig.db.execute("SELECT count(*), sum(length(value)) FROM state").fetchone()


def test_a_goal_that_gets_nowhere_is_warned_then_stopped_until_the_next_prompt(rig, session):
    def the_same(number):
        return [(FAILING, {"output": "FAILED", "exit": 1}), (("todo_write", {"reworded": number}), {})]

    assert rounds_until_stopped(session, the_same, 190) == 10
    assert "the last 4 rounds of this goal" in rig.decisions("notice")[0][1]
    assert rig.decisions("stop")[0][1] == (
        "Stopped by dsh-sidecar: the last 8 rounds of this goal made no progress (no change, no new result and no "
        "wait). Send a new message to go on."
    )
    assert session.end("stopped").prompt("goal").step().command == "stop"
    assert session.end("stopped").prompt().step().command == "allow"


@pytest.mark.parametrize(
    "work",
    [
        lambda n: (edit("a", "x", str(n)), {"output": "done"}),
        lambda n: (bash("sleep 30"), {"output": "", "ms": 30_000}),
        lambda n: (("await_deploy", {}), {"output": "pending", "ms": 30_000}),
        lambda n: (read("log"), {"output": str(n)}),
    ],
    ids=["changes", "sleeps", "waits unseen", "new results"],
)
def test_a_healthy_goal_of_200_rounds_runs_and_its_state_does_not_grow(rig, session, work):
    def steps_from(start):
        return lambda n: [work(start + n), (FAILING, {"output": "FAILED", "exit": 1})]

    assert rounds_until_stopped(session, steps_from(0), 260) is None
    rows, size = state_size(rig)
    assert rounds_until_stopped(session, steps_from(260), 200) is None
    assert state_size(rig) == (rows, pytest.approx(size, abs=40))
    assert rig.decisions("notice") == []


def test_a_schedule_of_50_runs_is_never_denied_and_its_state_does_not_grow(rig, session):
    rig.configure("[budget]\nmax_files = 2\n[spend]\nmax_usd_per_prompt = 1")

    def runs(start):
        for n in range(start, start + 50):
            rig.now += 60_000
            assert (
                in_steps(session.end().prompt("schedule"), (write(f"report{n}"), {}), (read("a"), {"output": ""}))
                == ".."
            )

    runs(100)
    rows, size = state_size(rig)
    runs(200)
    assert state_size(rig) == (rows, pytest.approx(size, abs=40))


def test_a_parent_that_only_waits_for_reports_is_not_idle(session):
    for _ in range(60):
        session.end().rig.now += 20_000
        answer = session.begin().step(text_chars=20)
        assert (answer.command, answer.notices) == ("allow", [])


@pytest.mark.parametrize(
    "steps",
    [
        lambda session: [(("todo_write", {}), {"outcome": "error", "output": "rejected"})] * 60,
        lambda session: [(("todo_write", {"n": n}), {"outcome": "error", "output": "no"}) for n in range(60)],
        lambda session: [(("job_list", {}), {"output": "running"}), (read("a"), {"output": "same"})] * 30,
        lambda session: [(bash("sleep 0; cat a"), {"output": "same"})] * 60,
    ],
    ids=["exempt", "exempt and reworded", "waits that take no time", "sleep 0"],
)
def test_nothing_that_a_guard_forgets_or_passes_over_hides_an_endless_loop(rig, session, steps):
    marks = ""
    for step in steps(session):
        if (marks := marks + in_steps(session, step)).endswith("S"):
            break
    assert marks.endswith("S") and len(marks) < 36
    assert [policy for policy, _, _ in rig.decisions("notice")] == ["progress"]


def test_rewordings_that_each_print_nothing_are_denied(session):
    steps = [(bash(f"find . -name {name}"), {"output": "", "empty": True}) for name in "AAABBBCCCCDDD"]
    assert in_steps(session, *steps) == ".........x.xx"


@pytest.mark.parametrize(
    "page",
    [
        [(("browser_click", {"on": "next"}), {"output": "ok"}), (("browser_view", {}), {})],
        [(bash("browser next"), {"output": "ok"}), (bash("browser view"), {})],
        [(("next_page", {}), {})] * 2,
        [(bash("./wait-for-ci"), {"output": "pending", "ms": 20_000})],
        [(("await_deploy", {}), {"output": "pending", "ms": 20_000}), (bash("status"), {"output": "same"})],
    ],
    ids=["click and view", "in a shell", "a pager", "a script that waits", "a tool that waits"],
)
def test_paging_and_unseen_waits_all_run(session, page):
    assert set(in_steps(session, *page * 24)) == {"."}


def test_a_slow_call_that_keeps_failing_is_warned_of_before_it_is_denied(rig, session):
    poll = (bash("./ready"), {"output": "not yet", "exit": 1, "ms": 20_000})
    assert in_steps(session, *[poll] * 11) == "..........x"
    assert [policy for policy, _, _ in rig.decisions("notice")] == ["retry"]


@pytest.mark.parametrize("route", ["one command", "two commands", "a plugin's tool"])
def test_tries_that_each_change_something_all_run(session, route):
    failed = {"output": "FAILED", "exit": 1}
    for n in range(6):
        steps = {
            "one command": [(bash(f"sed -i 's/.*/{n}/' f; check"), failed)],
            "two commands": [(bash(f"sed -i 's/.*/{n}/' f; false"), failed), (bash("check"), failed)],
            "a plugin's tool": [(("my_edit", {"value": n}), {"output": "ok"}), (bash("check"), failed)],
        }
        assert set(in_steps(session, *steps[route])) == {"."}


def test_a_steps_failures_count_once(session):
    session.step()
    assert not any(session.call(bash(f"probe {n}"), output="refused", exit=7).denied for n in range(4))
    tries = [(bash(f"probe {n}"), {"output": "refused", "exit": 7}) for n in range(4, 8)]
    assert in_steps(session, *tries) == "...x"


def test_an_edit_that_is_narrowed_after_reading_runs(session):
    failing = [(edit("a", str(n), "new"), {"outcome": "error", "output": "not unique"}) for n in range(4)]
    look = (read("a"), {"output": "text"})
    assert (
        in_steps(session, failing[0], look, *failing[1:3], look, failing[3], (edit("a", "narrow", "new"), {}))
        == "." * 7
    )


def test_polling_among_other_calls_gets_one_notice(rig, session):
    steps = [step for n in range(83) for step in ((bash("ci status"), {}), (read(f"f{n}"), {}))]
    assert set(in_steps(session, *steps)) == {"."}
    [(policy, text, _)] = rig.decisions("notice")
    assert (policy, "sleep between polls" in text) == ("loop", True)


def test_a_step_with_a_sentence_and_ten_calls_is_what_the_accepted_advice_asks_for(rig, session):
    rig.engine.around.facts = Facts(accepted={"model": rig.now + DAY_MS})
    session.step(text_chars=30)
    assert not any(session.call(read(f"f{n}")).denied for n in range(10))
    session.step()
    assert session.call(read("silent")).denied


def test_a_warning_of_the_budget_does_not_tell_the_model_to_stop(rig, session):
    rig.configure('[budget]\nmax_files = 1\naction = "warn"')
    [warning] = [session.call(write(name)) for name in "ab"][1].notices
    assert "only a warning" in warning and "Stop changing" not in warning and "did not run" not in warning


def test_observing_says_that_a_call_would_not_have_run(rig, session):
    rig.configure('mode = "observe"')
    in_steps(session, *[(read("a"), {"output": "same"})] * 5)
    assert "This call would not have run." in rig.decisions("deny")[0][1]
