from collections import Counter

import pytest

from policies import guards
from policies.facts import DAY_MS, Facts
from policies.guards.step_gate import gate_from
from sidecar.demo.tools import bash, edit, read, write

DENYING_GATE = '[guards]\nstep_action = "deny"'


def reads(session, count, start=0):
    return [session.call(read(f"f{n}")) for n in range(start, start + count)]


def fail(session, use=None, output="boom", **fields):
    return session.call(use or bash("make"), "ok", output, exit=2, **fields)


def accept(rig, kind):
    rig.engine.around.facts = Facts(accepted={kind: rig.now + DAY_MS})


def test_the_gate_warns_once_after_a_gates_worth_of_silent_calls(rig):
    answers = reads(rig.session(), 20)
    assert [n for n, answer in enumerate(answers, 1) if answer.notices] == [9]
    assert not any(answer.denied for answer in answers)
    assert answers[8].notices == [
        "Step gate: 8 tool calls without a progress report; the limit is 8 (from the settings, until there are enough "
        "turns to learn from). Tell the person in a sentence or two what you have found and what comes next, "
        "then go on."
    ]


@pytest.mark.parametrize(("chars", "reported"), [(11, False), (12, True)])
def test_twelve_visible_characters_are_a_report(rig, chars, reported):
    rig.configure(DENYING_GATE)
    session = rig.session()
    assert [answer.denied for answer in reads(session, 9)] == [False] * 8 + [True]
    session.step(text_chars=chars)
    assert session.call(read("more")).denied != reported


def test_the_gate_leaves_out_exempt_nested_and_refused_calls(rig):
    rig.configure(DENYING_GATE)
    session = rig.session()
    for n in range(9):
        session.call(("todo_write", {"n": n}))
        session.call(read(f"nested{n}"), nested=True)
        session.call(read(f"refused{n}"), "refused")
    assert [answer.denied for answer in reads(session, 9)] == [False] * 8 + [True]
    assert not session.call(("todo_write", {})).denied


@pytest.mark.parametrize(
    ("calls", "limit"),
    [([3] * 4, 8), ([3] * 5, 7), ([3, 4, 5, 6, 10], 16), (range(3, 13), 18), ([50] * 5, 20)],
)
def test_the_dynamic_gate(calls, limit):
    assert gate_from(guards.Settings(), sorted(Counter(calls).items())).limit == limit


def test_the_gates_multiplier_is_not_a_binary_float():
    assert gate_from(guards.Settings(step_gate_multiplier=1.1), [(10, 5)]).limit == 13


def test_accepted_advice_on_the_model_makes_the_gate_deny_for_a_day(rig):
    accept(rig, "model")
    session = rig.session()
    assert "from advice that the person accepted" in reads(session, 9)[8].text
    rig.now += DAY_MS
    assert not session.call(read("later")).denied


def test_a_build_that_failed_alike_twice_is_denied_until_an_edit(rig):
    session = rig.session()
    fail(session), fail(session)
    assert fail(session, bash("make", description="Once more")).text == (
        "Retry breaker: this bash call has failed the same way 2 times, with no change since. This call did not run. "
        "Fix the cause first, try something else, or tell the person what is failing."
    )
    assert fail(session).denied
    session.call(edit("a.c", "x", "y"))
    assert not fail(session).denied


def test_searches_that_find_nothing_and_failures_that_differ_all_run(rig):
    session = rig.session()
    assert not any(session.call(bash(f"grep -r name{n} ."), "ok", "", exit=1, empty=True).denied for n in range(8))
    assert not any(fail(session, output=f"error {n}").denied for n in range(4))


@pytest.mark.parametrize(
    "cure",
    [
        lambda rig, session: session.call(bash("pip install x")),
        lambda rig, session: session.call(("ask_user_question", {})),
        lambda rig, session: rig.session("child", parent="root").call(write("fix")),
        lambda rig, session: session.end().prompt(),
    ],
    ids=["a command", "an answer", "a subagent's edit", "a prompt"],
)
def test_what_clears_the_breaker(rig, cure):
    session = rig.session()
    fail(session), fail(session)
    cure(rig, session)
    assert not fail(session).denied


def test_reading_a_path_clears_only_that_paths_failures(rig):
    session = rig.session()
    for path in "aabb":
        session.call(write(path), "error", f"read {path} first")
    session.call(read("a"))
    assert (session.ask(write("b")).denied, session.ask(write("a")).denied) == (True, False)


def test_waiting_never_trips_the_breaker(rig):
    session = rig.session()
    assert not any(fail(session, bash("sleep 5 && curl localhost")).denied for _ in range(6))


def test_the_tool_rule_bans_a_tool_after_two_errors_but_not_for_exit_codes(rig):
    rig.configure('[guards]\nretry_match = "tool"')
    session = rig.session()
    assert not any(fail(session).denied for _ in range(3))
    session.call(read("a"), "error"), session.call(read("b"), "error")
    assert "read has returned an error 2 times since the last prompt (limit 2)" in session.call(read("c")).text


@pytest.mark.parametrize(
    ("reset_at", "start", "period"),
    [
        ("prompt", lambda session: session.prompt(), "since the last prompt"),
        ("prompt", lambda session: session.prompt("goal"), "in this round of the goal"),
        ("turn", lambda session: session.begin(), "this turn"),
    ],
    ids=["prompt", "goal", "turn"],
)
def test_the_tool_rule_names_the_time_that_it_counted_over(rig, reset_at, start, period):
    rig.configure(f'reset_at = "{reset_at}"\n[guards]\nretry_match = "tool"')
    session = rig.session()
    session.call(read("earlier"), "error")
    session.end()
    start(session)
    session.call(read("a"), "error"), session.call(read("b"), "error")
    assert f"read has returned an error 2 times {period} (limit 2)" in session.call(read("c")).text


def test_accepted_advice_on_retries_allows_one_failure(rig):
    accept(rig, "retry")
    session = rig.session()
    assert [fail(session).denied for _ in range(2)] == [False, True]


def test_a_slow_command_is_sent_to_the_background_in_its_project_for_a_week(rig):
    rig.session().call(bash("make test"), ms=120_000)
    rig.restart()
    session = rig.session("later")
    assert session.call(bash("cd /repo &&  make   test")).text == (
        "Slow command: this make command took 2m0s last time (limit 1m0s). This call did not run. "
        "Run it with run_in_background: true, and read its output with job_output."
    )
    assert not session.call(bash("cd /repo && ls")).denied
    assert not session.call(bash("make test", run_in_background=True)).denied
    assert not rig.session("elsewhere", workspace="/other").call(bash("make test")).denied
    assert session.call(bash("make test")).denied
    rig.now += 7 * DAY_MS
    assert not session.call(bash("make test")).denied


@pytest.mark.parametrize(
    ("command", "ms", "promoted", "denied"),
    [
        ("make", 59_999, False, False),
        ("make", 60_000, False, True),
        ("make", 30_000, True, True),
        ("make", 29_999, True, False),
        ("sleep 90; make", 90_000, False, False),
    ],
)
def test_which_runs_are_slow(rig, command, ms, promoted, denied):
    session = rig.session()
    session.call(bash(command), ms=ms, promoted=promoted)
    assert session.call(bash(command)).denied == denied


def test_long_variables_do_not_make_another_command_slow(rig):
    session, variables = rig.session(), f"PATH={'/some/folder:' * 20} HOME=/home/someone"
    session.call(bash(f"{variables} sh tool rebuild"), ms=120_000)
    assert not session.call(bash(f"{variables} sh tool --version")).denied
    assert session.call(bash(f"{variables} sh tool rebuild")).denied


def test_with_no_background_flag_it_only_warns_and_a_faster_run_clears_it(rig):
    session = rig.session()
    session.call(bash("make"), ms=70_000)
    answer = session.finish(session.ask(bash("make"), can_background=False), ms=100)
    assert not answer.denied and "Slow command" in answer.notices[0]
    assert not session.call(bash("make")).denied


def test_accepted_advice_on_tools_blocks_from_30_seconds(rig):
    session = rig.session()
    session.call(bash("make"), ms=31_000)
    accept(rig, "tool")
    assert "limit 30.0s" in session.call(bash("make")).text
