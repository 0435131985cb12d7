import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies import loop
from policies.testing import Trial
from sidecar.demo.tools import bash, edit, read, subagent, write
from sidecar.protocol import wire
from tests.support.dsh import ROOT

TEST = bash("make test")
NEW = None
"""As an output: never the same twice."""


@pytest.fixture
def session(rig):
    rig.configure("[guards]\nenabled = false\n[budget]\nenabled = false")
    return rig.session()


def play(session, *steps, **result):
    """A step is a call and its output. Gives `.` for a call that ran and `x` for one that was denied."""
    return "".join(".x"[session.call(use, output=output, **result).denied] for use, output in steps)


def reads(count):
    return [(read(f"f{n}"), f"text {n}") for n in range(count)]


RULES = {
    "identical": ([(read("a"), "same")] * 6, "....xx"),
    "poll": ([(bash("date"), NEW)] * 18, "................xx"),
    "rewrite": ([(edit("a", "x", "xx"), NEW)] * 6, "....xx"),
    "cycle": (reads(3) * 3, ".......xx"),
    "noisy_cycle": ([(read("a"), "same"), (TEST, NEW)] * 8, ".............xxx"),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_denies_at_its_count_in_the_words_of_the_docs(rig, session, rule):
    steps, expected = RULES[rule]
    assert play(session, *steps) == expected
    text, figures = rig.db.execute("SELECT text, figures FROM decisions WHERE command = 'deny'").fetchone()
    assert msgspec.json.decode(figures)["rule"] == rule
    assert text in " ".join((ROOT / "docs/policies.md").read_text().split())


def test_one_failure_under_changing_arguments_is_denied_once(rig, session):
    tries = [(bash(f"unzip -P guess{n} a.zip"), "wrong password") for n in range(10)]
    assert play(session, *tries, exit=1) == "....x....x"
    assert rig.decisions("deny")[0][1] in " ".join((ROOT / "docs/policies.md").read_text().split())


def test_searches_that_find_nothing_and_failures_that_differ_are_no_loop(session):
    assert "x" not in play(session, *[(bash(f"grep word{n} ."), "") for n in range(8)], exit=1, empty=True)
    assert "x" not in play(session, *[(read(f"missing{n}"), NEW) for n in range(8)], outcome="error")


def test_a_write_is_denied_once_a_round_of_write_and_check_gave_nothing_new(session):
    assert play(session, *[(write("doc"), "written"), (bash("wc -w doc"), "712")] * 3) == "....x."
    assert play(session, (write("doc", "shorter"), "written"), (bash("wc -w doc"), "698")) == ".."


def test_the_fifth_same_write_is_denied_whatever_is_looked_at_in_between(session):
    steps = [step for n in range(5) for step in ((write("doc"), "written"), (bash(f"python count{n}.py"), NEW))]
    assert play(session, *steps) == "........x."


def test_two_edits_that_undo_each_other_are_a_loop(session):
    assert "x" in play(session, *[(edit("a", "1", "2"), "done"), (edit("a", "2", "1"), "done")] * 4)


def test_a_result_that_flaps_between_two_values_is_nothing_new(session):
    assert play(session, *[(TEST, "red"), (TEST, "green")] * 3) == "....xx"


def test_new_calls_run_inside_a_loop_and_end_it(session):
    assert play(session, *reads(2) * 4, (read("other"), NEW), *reads(2)) == "......xx..."


def test_changes_that_a_script_makes_unseen_are_no_loop(session):
    for n in range(10):
        assert play(session, (bash(f"python fix{n}.py"), ""), (bash("make"), "built"), (TEST, "1 failed")) == "..."


@pytest.mark.parametrize("wait", [bash("sleep 30"), ("job_output", {"job_id": "j", "wait": True})])
def test_waiting_and_looking_again_after_a_wait_are_no_loop(session, wait):
    assert "x" not in play(session, *[(wait, "")] * 20, *[(wait, ""), (bash("curl localhost"), "starting")] * 20)


def test_a_retest_after_each_fix_of_a_subagent_runs_but_its_reads_excuse_nothing(rig, session):
    child = rig.session("child", parent="root")
    for n in range(8):
        assert play(session, (TEST, "1 failed")) + play(child, (edit("a", "x", str(n)), "done")) == ".."
    assert [play(child, (read(str(n)), NEW)) + play(session, (TEST, "1 failed")) for n in range(5)][3:] == ["..", ".x"]


def test_each_session_has_a_history_of_its_own(rig, session):
    assert play(session, *reads(1) * 5, (subagent("help"), NEW)) == "....x."
    assert play(rig.session("child", parent="root"), *reads(1) * 5) == "....x"


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (lambda s: s.end().prompt(), "."),
        (lambda s: s.end().prompt("goal"), "."),
        (lambda s: s.send(wire.Compaction), "."),
        (lambda s: s.call(("ask_user_question", {})), "."),
        (lambda s: s.call(("ask_user_question", {}), "error"), "x"),
        (lambda s: s.call(("todo_write", {})), "x"),
        (lambda s: s.step(text_chars=500), "x"),
        (lambda s: s.cut_off("and so"), "x"),
        (lambda s: s.rig.restart(), "x"),
    ],
    ids=["prompt", "goal", "compaction", "answer", "no answer", "exempt call", "talk", "continuation", "restart"],
)
def test_what_clears_the_history(session, between, expected):
    play(session, *reads(1) * 4)
    between(session)
    assert play(session, *reads(1)) == expected


def test_exempt_nested_and_refused_calls_do_not_count(session):
    assert "x" not in play(session, *[(("todo_write", {}), "same")] * 20)
    assert "x" not in play(session, *reads(1) * 20, nested=True)
    assert "x" not in play(session, *reads(1) * 20, outcome="refused")


def test_identical_calls_of_one_batch_count_before_their_results_are_in(session):
    assert [session.ask(read("a")).denied for _ in range(13)] == [False] * 12 + [True]


def test_warn_lets_the_call_run_with_a_notice_and_off_says_nothing(rig, session):
    play(session, *reads(1) * 4)
    rig.configure('[loop]\naction = "warn"')
    answer = session.call(read("f0"), output="text 0")
    assert not answer.denied and answer.notices[0].startswith("Loop: this read call has just run 4 times in a row. Use")
    rig.configure('[loop]\naction = "off"')
    answer = session.call(read("f0"), output="text 0")
    assert not answer.denied and not answer.notices


@given(st.lists(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=3), max_size=30))
def test_work_with_a_new_call_among_every_four_is_never_denied(rounds):
    trial = Trial(loop.POLICY)
    for n, looks in enumerate(rounds):
        assert not trial.call(*bash(f"step {n}"))
        for file, changed in looks:
            assert not trial.call(*read(str(file)), output=str(changed))


def test_the_state_stays_small_however_long_the_turn():
    trial = Trial(loop.POLICY, action="warn")
    for n in range(300):
        trial.call(f"tool{n}", {}, outcome="error")
        for output in "ab":
            trial.call(*write(str(n)), output=output)
    assert len(msgspec.msgpack.encode(trial.state)) < 2048
