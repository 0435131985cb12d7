import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.demo.tools import bash, edit, read, write
from tests.support.rig import Rig


def fill(session, files=12):
    assert not any(session.call(write(f"f{n}")).denied for n in range(files))


def test_the_thirteenth_file_is_denied_with_the_figures_and_the_way_out(rig):
    session = rig.session()
    fill(session)
    denial = session.call(write("src/new.py"))
    assert denial.text == (
        "Change budget exceeded at src/new.py: files would reach 13/12. This call did not run. "
        "Stop changing files, tell the person what is done and what remains, and wait: "
        "their next message starts a fresh budget."
    )
    assert denial.remedy == (
        "dsh-sidecar: To go past the change budget, run `sidecar allow root` or "
        "raise the limit with `sidecar config set budget.max_files 24`."
    )


def test_every_crossed_limit_is_named(rig):
    rig.configure("[budget]\nmax_files = 1\nmax_mutations = 1\nmax_bytes = 8")
    session = rig.session()
    session.call(write("a", "你好"))
    reason = session.call(write("b", "好")).text
    assert "files would reach 2/1; mutations would reach 2/1; payload bytes would reach 9/8." in reason


def test_editing_a_path_again_costs_a_mutation_but_no_file(rig):
    session = rig.session()
    fill(session)
    assert not any(session.call(edit("./sub/../f0", "x", f"y{n}")).denied for n in range(12))
    assert "at f0: mutations would reach 25/24." in session.call(edit("f0", "x", "z")).text


def test_with_one_file_left_exactly_one_of_eight_is_admitted(rig):
    session = rig.session()
    fill(session, 11)
    answers = rig.send(*(session.question(write(f"new{n}")) for n in range(8)))
    assert [answer.denied for answer in answers] == [False] + [True] * 7


@pytest.mark.parametrize("outcome", ["error", "refused"])
def test_a_call_that_did_not_succeed_is_charged_to_nobody(rig, outcome):
    session = rig.session()
    fill(session, 11)
    pending = session.ask(write("a"))
    assert session.call(write("b")).denied
    session.finish(pending, outcome)
    assert not session.call(write("b")).denied


def test_a_reservation_lapses_when_its_turn_ends(rig):
    session = rig.session()
    fill(session, 11)
    session.ask(write("a"))
    assert not session.end("aborted").begin().call(write("b")).denied


@pytest.mark.parametrize(
    ("options", "first", "second", "same"),
    [
        ({"platform": "windows", "workspace": "D:\\Repo"}, "D:\\Repo\\a.py", "d:/repo/a.py", True),
        ({"platform": "windows", "workspace": "D:\\Repo"}, "A.py", "d:/repo/a.py", True),
        ({}, "A.py", "a.py", False),
        ({}, "a.py", "/repo//x/../a.py", True),
    ],
)
def test_paths_compare_by_the_rules_of_the_harness(rig, options, first, second, same):
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session(**options)
    session.call(write(first))
    assert session.call(write(second)).denied != same
    assert "at Other\\B.py:" in session.call(write("Other\\B.py")).text


def test_relative_paths_follow_the_current_directory(rig):
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session()
    session.call(write("a"))
    session.cwd = "/repo/sub"
    assert session.call(write("a")).denied
    assert not session.call(write("../a")).denied


@pytest.mark.parametrize(
    ("use", "counts"),
    [
        (("str_replace_editor", {"command": "create", "path": "n", "file_text": "x"}), True),
        (("str_replace_editor", {"command": "insert", "path": "n", "new_str": "x"}), True),
        (("str_replace_editor", {"command": "str_replace", "path": "n", "old_str": "x"}), True),
        (("str_replace_editor", {"command": "view", "path": "n"}), False),
        (("write", {"file_path": "n"}), False),
        (("write", {"file_path": "n", "content": 5}), False),
        (("write", {"file_path": " ", "content": "x"}), False),
        (read("n"), False),
        (bash("tee new.txt"), True),
        (bash("sed -i s/a/b/ new.txt"), True),
        (bash("echo x > new.txt"), True),
        (bash("echo x > f0", workdir="sub"), True),
        (bash("cd sub && echo x > ../f0"), False),
        (bash("make > /dev/null 2>&1"), False),
        (bash("echo '> new.txt' > /tmp/out"), False),
        (bash("echo x > /repository/a"), False),
        (("pwsh", {"command": "echo x > new.txt"}), False),
    ],
)
def test_which_calls_count(rig, use, counts):
    session = rig.session()
    fill(session)
    assert session.call(use).denied == counts


def test_one_command_is_one_mutation_and_its_here_document_counts(rig):
    rig.configure("[budget]\nmax_mutations = 2\nmax_bytes = 10")
    session = rig.session()
    assert not session.call(bash("touch a b c")).denied
    assert "payload bytes would reach 11/10." in session.call(bash("cat > a <<EOF\n0123456789\nEOF")).text
    assert not session.call(bash("cat > a <<EOF\n012345678\nEOF")).denied


def test_shell_writes_can_be_left_out(rig):
    rig.configure("[budget]\nshell = false")
    session = rig.session()
    fill(session)
    assert not session.call(bash("touch new")).denied


def test_settings_add_a_tool(rig):
    rig.configure('[tools.mcp__fs__put]\nkind = "write"\npath = "target"\ntext = "body"')
    session = rig.session()
    fill(session)
    assert session.call(("mcp__fs__put", {"target": "new", "body": "x"})).denied


@pytest.mark.parametrize(("toml", "notices"), [('action = "warn"', 1), ('action = "off"', 0), ("enabled = false", 0)])
def test_a_budget_that_does_not_deny_lets_the_call_run(rig, toml, notices):
    rig.configure(f"[budget]\nmax_files = 1\n{toml}")
    session = rig.session()
    session.call(write("a"))
    answer = session.call(write("b"))
    assert (answer.denied, len(answer.notices)) == (False, notices)


def test_only_a_person_or_a_goal_refills_it_and_a_restart_does_not(rig):
    session = rig.session()
    fill(session)
    rig.restart()
    assert session.end().prompt("subagent-settled").call(write("new")).denied
    fill(session.end().prompt("goal"))
    assert not session.end().prompt().call(write("new")).denied


def test_reset_at_turn_refills_it_each_turn(rig):
    rig.configure('reset_at = "turn"')
    session = rig.session()
    fill(session)
    assert not session.end().begin().call(write("new")).denied


@pytest.mark.parametrize(("scope", "shared"), [("turn", False), ("prompt", True)])
def test_scope_says_whether_subagents_share_it(rig, scope, shared):
    rig.configure(f'[budget]\nscope = "{scope}"')
    fill(rig.session())
    rig.session("child", parent="root")
    assert rig.session("grandchild", parent="child").call(write("new")).denied == shared
    assert not rig.session("stranger").call(write("new")).denied


def test_a_subagent_stays_with_the_prompt_that_spawned_it(rig):
    rig.configure('[budget]\nscope = "prompt"')
    root = rig.session()
    child = rig.session("child", parent="root")
    fill(child)
    assert not root.end().prompt().call(write("new")).denied
    assert child.call(write("new")).denied


MOVES = st.lists(
    st.tuples(
        st.sampled_from(["ask"] * 4 + ["ok", "ok", "error", "refused", "cancel", "restart"]),
        st.integers(0, 1),
        st.integers(0, 5),
        st.integers(0, 12),
    ),
    min_size=10,
    max_size=40,
)


@settings(max_examples=60)
@given(MOVES)
def test_no_order_of_admissions_failures_and_cancels_passes_a_limit(moves):
    toml = '[budget]\nscope = "prompt"\nmax_files = 3\nmax_mutations = 5\nmax_bytes = 30\n[guards]\nenabled = false'
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Rig(Path(folder, "db"), toml + "\n[loop]\nenabled = false")) as rig,
    ):
        sessions = [rig.session(), rig.session("child", parent="root")]
        pending, written = [[], []], []

        def fits(writes):
            return len({file for file, _ in writes}) <= 3 and len(writes) <= 5 and sum(n for _, n in writes) <= 30

        for move, who, file, size in moves:
            session = sessions[who]
            if move == "ask":
                held = written + [change for calls in pending for _, change in calls]
                answer = session.ask(write(f"f{file}", "x" * size))
                assert answer.denied != fits([*held, (file, size)])
                if not answer.denied:
                    pending[who].append((answer, (file, size)))
            elif move == "cancel":
                session.end("aborted").begin()
                pending[who].clear()
            elif move == "restart":
                rig.restart()
            elif pending[who]:
                answer, change = pending[who].pop(file % len(pending[who]))
                session.finish(answer, move)
                written += [change] * (move == "ok")
            assert fits(written)
