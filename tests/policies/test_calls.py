"""How a call is read and followed: its bounds, what is kept of it, and the shells that it moves."""

import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from policies import budget
from policies.events import Call, Grant
from policies.shell import read, words
from policies.testing import Trial
from policies.tools import TOOLS, Folder, Tool, describe, read_call
from policies.touched import to_inspect
from sidecar.demo.tools import bash, write
from sidecar.engine import calls
from sidecar.harnesses.dsh.traits import TRAITS

FOLDER = Folder("/repo", "/repo")
TARGETS = "touch " + " ".join(f"f{n}" for n in range(1000))


def shell_call(command, **more):
    return describe(Call("1", "bash"), TOOLS["bash"], {"command": command, **more}, {}, FOLDER)


def typed(text, terminal="pty-1"):
    return "terminal_send", {"sessionId": terminal, "text": text}


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": TARGETS, "workdir": "d/" * 200_000},
        {"command": TARGETS, "workdir": "d/../" * 80_000},
        {"command": TARGETS, "workdir": "d/" * 2_000},
        {"command": f"cp -r -t {'d' * 1000} " + "a b " * 25_000},
    ],
    ids=["long", "long until resolved", "longest that runs", "many sources"],
)
def test_reading_any_call_takes_bounded_memory(arguments):
    read("touch a")  # loads the parser
    tracemalloc.start()
    try:
        call = shell_call(**arguments)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 16 * 2**20 and len(msgspec.msgpack.encode(call)) < 2**19


def test_a_word_is_not_gone_over_again_at_each_tilde(monkeypatch):
    looked_at = []
    monkeypatch.setattr(words, "any", lambda parts: looked_at.append(len(parts)) or any(parts), raising=False)
    assert read("touch b " + "''" * 10_000 + "a" + "~" * 10_000).writes == ("b",)
    assert sum(looked_at) <= words.MAX_STEPS


SECRET = "hunter2"
SCRIPTS = st.sampled_from(["s/^KEY=.*/KEY={}/", "s/a/{}/", "s|a|{}|g", "/{}/d", "1i{}", "$a {}", "y/1234567/{}/"])
EDITS = st.builds(
    "{} {} '{}' {}".format,
    st.sampled_from(["sed", "sed -E", "perl -p", "sudo sed"]),
    st.sampled_from(["-i", "-i ''", "-i.bak ''", "-i .bak", "-i bak", "-i '' -e", "-i.bak '' -e p", "-i s/a/b/"]),
    SCRIPTS,
    st.sampled_from([".env", "", "a b"]),
)
SETTINGS = st.builds(
    "{} {}={} {}".format,
    st.sampled_from(["", "env", "sudo", "env -i", "nohup", "timeout 5", "export", "time"]),
    st.sampled_from(["a", "a.b", "a-b", "'a b'", "x/y", "k" * 300]),
    st.sampled_from(["{}", "x/y/{}", "'x /{}'", "https://h/{}"]),
    st.sampled_from(["", "true", "touch a"]),
)
OTHERS = st.sampled_from(["https://h/{}", "'echo a/{}'", "echo {} > a", "cat > a <<E\n{}\nE", "touch -d {} a"])


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(EDITS | SETTINGS | OTHERS, st.sampled_from(["{}", "cd src && {}", "({})", "ls; {}"]), st.booleans())
def test_no_script_value_or_text_of_a_command_is_kept(command, around, in_terminal):
    text = around.format(command.format(SECRET))
    tool, arguments = typed(text) if in_terminal else ("bash", {"command": text})
    reading = read_call(Call("1", tool), TRAITS.tools[tool], arguments, {}, FOLDER, {})
    assert SECRET not in repr((reading.call, to_inspect(reading.targets, [], FOLDER)))


def test_a_secret_reaches_neither_the_state_nor_a_decision(rig):
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session()
    session.call(write("a"))
    assert session.ask(bash(f"sed -i.bak '' 's/^KEY=.*/KEY={SECRET}/' .env")).denied
    for use in (bash(f"env a.b=x/y/{SECRET} true"), typed(SECRET), typed(f"length > {SECRET}")):
        session.ask(use)
    stored = b"".join(file.read_bytes() for file in rig.file.parent.glob(f"{rig.file.name}*"))
    assert b".env" in stored and SECRET.encode() not in stored


@pytest.mark.parametrize("before", ["A={} B='x y' sh tool", "env A={} sh tool", "export A={}; sh tool", "/{}/tool"])
def test_long_variables_or_paths_do_not_hide_what_a_command_does(before):
    before = before.format("v" * 200)
    assert shell_call(f"{before} rebuild").head != shell_call(f"{before} --version").head
    flags = "--flag " * 20
    assert shell_call(f"{before} {flags} | tail -5").head == shell_call(f"cd a && {before} {flags}| tail -9").head


@pytest.mark.parametrize(
    ("command", "may_write"),
    [
        *((command, True) for command in ("sed -i s/a/b/ $f", "rm *.o", "echo > $f", "cd $d; touch a", "cp --odd a b")),
        *((command, False) for command in ("sed -n p $f", "make > /tmp/log 2>&1", "sort $f", "ls > /dev/null")),
    ],
)
def test_a_call_shows_that_it_writes_where_the_target_is_unknown(command, may_write):
    call = shell_call(command)
    assert (call.may_write, call.writes) == (may_write, ())


def test_a_patch_counts_each_of_its_files_once():
    tool = Tool("write", "paths", "patch", many=True)
    call = describe(Call("1", "patch"), tool, {"paths": "a\n./a\n\n/repo/b\n"}, {"patch": 7}, FOLDER)
    assert (len(call.writes), call.size) == (2, 7)


def test_each_terminal_keeps_its_own_directory(rig):
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session()
    session.call(write("src/a"))
    session.call(typed("cd src"))
    assert session.call(typed("cd .. && touch b")).denied
    assert not session.call(typed("echo x > a")).denied
    assert session.call(typed("echo x > a", "pty-2")).denied
    session.call(typed("cd $somewhere"))
    assert session.call(typed("echo x > a")).denied
    session.call(typed("cd /repo"))
    assert not session.call(typed("echo x > src/a")).denied


@pytest.mark.parametrize("tool", ["terminal_read", "wait_agent"])
def test_a_poll_is_a_wait(tool):
    assert describe(Call("1", tool), TRAITS.tools[tool], {}, {}, FOLDER).waits


@pytest.mark.parametrize(("limit", "recorded"), [(calls.OPEN_CALLS, 300), (256, 256)])
def test_calls_that_are_open_at_once_are_all_recorded_or_the_record_has_a_gap(rig, monkeypatch, limit, recorded):
    monkeypatch.setattr(calls, "OPEN_CALLS", limit)
    session = rig.session()
    for answer in [session.ask(("probe", {"n": n})) for n in range(300)]:
        session.finish(answer)
    session.end()
    [turn] = rig.turns()
    assert (turn.tool_calls, turn.lost_events) == (recorded, 300 - recorded)


def over_budget(action, **context):
    trial = Trial(budget.POLICY, max_files=1, action=action)
    trial.ctx = replace(trial.ctx, **context)
    return [command.text for name in "abc" for command in trial.call(*write(name))]


def test_a_grant_adds_to_the_limits():
    [text] = over_budget("deny", grant=Grant(files=1))
    assert "at c: files would reach 3/2" in text


@pytest.mark.parametrize(("action", "mode"), [("warn", "enforce"), ("deny", "observe")])
def test_a_call_that_runs_is_not_told_that_it_did_not(action, mode):
    text = over_budget(action, mode=mode)[0]
    assert "files would reach 2/1" in text and "Stop changing" not in text and "did not run" not in text
