import json
import os
import random
import re
import tempfile
import tomllib

import pytest

from sidecar.demo.tools import bash, edit, read, write
from tests.replay.claude_logs import ClaudeLog
from tests.replay.codex_logs import CodexLog
from tests.replay.logs import Log

DOLLAR = 10_000_000 // 3
"""Input tokens of Flash at the peak rate, to the cent."""
FAILURE = "1 failed\n[exit code: 1]"


def looping(session="root"):
    log = Log(session).prompt()
    for _ in range(7):
        log.step(read("a.py"), output="same")
    return log.step(write("a.py")).end()


def test_people_see_each_turn_the_totals_and_a_budget(replay):
    assert replay(looping(), Log("quiet").prompt().reply().end()).out == (
        "2026-12-02 02:00  /repo  (dsh)\n"
        "root, turn 1: 8 calls, about $0.00024\n"
        "  loop: deny 3 times, first at read\n"
        "    Loop: this read call has just run 4 times in a row. This call would not have\n"
        "    run. Use the results that you have, try a different approach, or tell the\n"
        "    person what blocks you.\n"
        "\n"
        "Replayed 2 turns of 2 sessions, with 8 tool calls.\n"
        "Tokens: 900. Estimated cost: $0.00027.\n"
        "\n"
        "Policy  Command      Times    Turns  Of all turns\n"
        "loop    deny             3        1         50.0%\n"
        "\n"
        "The agent never heard these commands, so a turn's first one says more than their\n"
        "number.\n"
        "\n"
        "Of 1 turn that changed files, 1 would have fitted the present budget. At least\n"
        "95% had room to spare, so there is no change to suggest.\n"
    )


def test_programs_get_a_line_for_each_command(replay):
    first, *others = replay.json(looping())
    assert first.pop("text").startswith("Loop: this read call")
    assert first == {
        "at": "2026-12-02T02:00:00.250Z",
        "session": "root",
        "turn": 1,
        "project": "/repo",
        "harness": "dsh",
        "call_id": "call_5",
        "tool": "read",
        "policy": "loop",
        "command": "deny",
        "figures": {"rule": "identical", "calls": 4},
    }
    assert [command["call_id"] for command in others] == ["call_6", "call_7"]


def test_any_settings_file_serves_and_nothing_is_left_behind(replay, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    (tmp_path / "other.toml").write_text("[loop]\nenabled = false\n[meter]\nenabled = false")
    printed = replay(looping(), args=["--config", tmp_path / "other.toml"])
    assert "Replayed 1 turn" in printed.out and "No policy would have stepped in." in printed.out
    assert [file.name for file in (*replay.home.iterdir(), *scratch.iterdir())] == ["sidecar.toml"]


def test_a_fork_pays_only_for_its_own_events(replay):
    parent = Log().prompt().reply(tokens=39 * DOLLAR).end().add("session/end-seed")
    fork = parent.fork("fork").prompt().reply(tokens=17 * DOLLAR).end().add("session/end-seed")
    assert "Estimated cost: $56.00." in replay(parent, fork).out
    printed = replay(fork.fork("again").prompt().reply(tokens=DOLLAR).end())
    assert "Replayed 3 turns of 3 sessions" in printed.out and "$57.00" in printed.out


def test_a_fork_inherits_no_command_however_long_its_seed_or_wherever_it_was_cut(replay):
    parent = Log().prompt()
    for _ in range(200):
        parent.step(read("a.py"), output="same")
    fork = parent.call(read("a.py")).fork("fork").result(error="TOOL_OUTCOME_UNKNOWN").end("forked")
    printed = replay(fork.prompt().step(read("a.py"), output="same").end())
    assert "Replayed 1 turn of 1 session, with 1 tool call." in printed.out and "No policy" in printed.out


def test_a_subagent_s_fix_counts_at_its_time_and_its_files_count_in_its_tree(replay):
    replay.configure('[budget]\nscope = "prompt"\nmax_files = 1')
    parent = Log().prompt().step(write("one")).step(bash("make"), bash("make"), output=FAILURE)
    child = parent.subagent("a-child").prompt().step(edit("two", "a", "b")).end()
    parent.now = child.now
    parent.step(bash("make"), bash("make"), bash("make"), output=FAILURE).end()
    assert replay.commands(parent, child) == [
        ("a-child", "call_1", "budget", "deny"),
        ("root", "call_6", "retry", "deny"),
    ]
    assert "max_files = 3 " in replay().out


def test_a_day_s_cap_falls_on_the_later_session_whatever_its_name(replay):
    replay.configure("[spend]\nmax_usd_per_day = 1")
    early = Log("z-early").prompt().reply(tokens=2 * DOLLAR).end()
    late = Log("a-late", early.now).prompt().reply().end()
    tomorrow = Log("b-tomorrow", early.now + 86_400_000).prompt().reply().end()
    assert replay.commands(early, late, tomorrow) == [
        ("z-early", None, "spend", "alert"),
        ("a-late", None, "spend", "stop"),
    ]


def test_the_dynamic_gate_learns_from_the_turns_before(replay):
    log = Log()
    for _ in range(5):
        log.prompt().step(read("a"), read("b"), read("c")).end()
    log.now += 600_000
    [notice] = replay.json(log.prompt().step(*(read(str(n)) for n in range(8))).end())
    assert notice["figures"] == {"calls": 7, "limit": 7, "source": "dynamic"}


def test_calls_that_never_ran_are_charged_to_nobody(replay):
    replay.configure("[budget]\nmax_files = 1")
    log = Log().prompt()
    for code in ("SIDECAR_DENY", "ABORTED_BEFORE_DISPATCH"):
        log.step(write("a"), write("a"), write("a"), output="Error", error=code)
    for _ in range(3):
        log.call(write("a")).add("approval/asked", id="x", callId=f"call_{log.calls}")
        log.add("approval/decided", id="x", outcome="rejected").result("Error", error="")
    assert replay.commands(log.step(write("b")).end()) == []


def test_a_slow_command_is_timed_without_its_wait_for_approval(replay):
    log = Log().prompt().call(bash("make a")).add("approval/asked", id="x", callId="call_1")
    log.add("approval/decided", 90_000, id="x", outcome="allowed-once").result()
    log.step(bash("make b"), ms=90_000)
    log.step(bash("make c"), ms=40_000, output="[still running after 40000ms; moved to background job j]\nIt runs on.")
    log.step(bash("make a"), bash("make b"), bash("make c"), ms=90_000)
    log.add("request/header", header={"tools": [{"name": "bash", "parameters": {"properties": {"command": {}}}}]})
    assert [command[1:] for command in replay.commands(log.step(bash("make b")).end())] == [
        ("call_5", "slow", "deny"),
        ("call_6", "slow", "deny"),
        ("call_7", "slow", "notice"),
    ]


def test_paths_follow_the_harness_s_directory_and_platform(replay):
    replay.configure("[budget]\nmax_files = 1")
    moved = Log("moved").prompt().step(write("sub/a")).add("working-directory/change", cwd="/repo/sub")
    windows = Log("windows", cwd="D:\\Repo").prompt().step(write("a.py"), write("d:/repo/A.py"))
    assert replay.commands(moved.step(write("a"), write("b")), windows) == [("moved", "call_3", "budget", "deny")]


def test_continuations_that_were_sent_count_and_queued_input_goes_first(replay):
    log, followup = Log().prompt(), {"source": {"kind": "cordis-host-runner"}}
    for n in range(3):
        log.reply(f"part {n}", "max-tokens").add("agent/inbox/spliced", inserted=[followup]).end("max-tokens")
        log.prompt("cordis-host-runner").add("agent/inbox/spliced", removedCount=1)
    log.reply("part 3", "max-tokens").end("max-tokens").prompt().reply("more", "max-tokens")
    log.add("agent/inbox/spliced", inserted=[{"source": {"kind": "user"}}]).end("max-tokens")
    assert [command[3] for command in replay.commands(log)] == ["followup"] * 3 + ["alert", "skip"]


def test_a_compaction_is_charged_and_an_unknown_model_s_cost_is_not_zero(replay):
    odd = Log("odd").prompt().reply(model="home-made").end()
    assert "Some tokens or prices are estimated in 1 turn." in replay(odd).out
    log = Log().prompt().reply(tokens=DOLLAR).end()
    log.add("compaction/summary", model="deepseek-flash", usage={"inputTokens": DOLLAR})
    assert "Estimated cost: $2.00." in replay(log).prose


@pytest.mark.parametrize("seed", range(3))
def test_95_percent_of_turns_fit_all_the_suggested_limits_at_once(replay, seed):
    chance, log = random.Random(seed), Log()
    for _ in range(100):
        files, size = chance.randint(1, 20), chance.randint(1, 300)
        log.prompt(chance.choice(["user", "user", "user", "goal", "subagent-settled"]))
        for n in range(chance.randint(1, 25)):
            log.step(write(f"f{n % files}", str(n) * size), error=chance.choice([None] * 9 + ["FS_NOT_OBSERVED"]))
        log.end()

    def turns_denied():
        return len({command["turn"] for command in replay.json() if command["policy"] == "budget"})

    printed = replay(log)
    assert f"Of 100 turns that changed files, {100 - turns_denied()} would have fitted" in printed.prose
    replay.configure(printed.out[printed.out.index("[budget]\nmax_files") :])
    assert turns_denied() <= 5


def job(name, files, denied=0):
    log = Log(name).prompt()
    for n in range(files + denied):
        log.step(write(f"f{n}", "x" * 880), error="SIDECAR_DENY" if n >= files else None)
    return log


def test_turns_that_were_cut_short_teach_the_suggestion_nothing(replay):
    printed = replay(job("a", 12, denied=1).end(), job("b", 12, denied=1).end(), job("c", 30).end("aborted"))
    assert "Left out: 3 turns" in printed.prose and "max_files =" not in printed.out
    assert "daemon's machine" not in printed.prose


def test_a_suggestion_leaves_room_and_lowers_no_limit(replay):
    out = replay(job("a", 14).end(), job("b", 12, denied=1).end()).out
    table = tomllib.loads(out[out.index("[budget]\nmax_files") :])
    assert table == {"budget": {"max_files": 21, "max_mutations": 24, "max_bytes": 262_144}}


def test_text_from_a_log_cannot_drive_the_terminal(replay):
    replay.configure("[budget]\nmax_bytes = 1")
    printed = replay(Log("s\x1b[2J", cwd="/r\x07").prompt().step(write("\x1b]0;x[bold]")).end())
    assert not re.search("[\x07\x1b]", printed.out) and "\\x1b]0;x[bold]" in printed.out


def test_a_warning_does_not_tell_the_agent_to_stop(replay):
    replay.configure('[budget]\nmax_files = 1\naction = "warn"')
    [notice] = replay.json(job("a", 2).end())
    assert notice["command"] == "notice" and not re.search("Stop changing|not (have )?run", notice["text"])


def test_one_day_s_cap_falls_over_the_logs_of_all_three_harnesses(replay, user_home):
    replay.configure("[spend]\nmax_usd_per_day = 1")
    early = Log().prompt().reply(tokens=2 * DOLLAR).end()
    ClaudeLog(at=early.now).prompt().reply().save(user_home / ".claude")
    CodexLog(early.now + 60_000).prompt().reply().save(user_home / ".codex")
    assert [(command["harness"], command["command"]) for command in replay.json(early)] == [
        ("dsh", "alert"),
        ("claude-code", "stop"),
        ("codex", "stop"),
    ]
    assert "Replayed 1 turn of 1 session" in replay(args=["--harness", "codex"]).out


def test_a_path_s_lines_tell_its_harness_and_a_fork_repeats_no_command(replay, tmp_path):
    claude, codex = ClaudeLog().prompt(), CodexLog(records=False).prompt()
    for _ in range(3):
        claude.step(("Bash", {"command": "make"}), output="Exit code 2\nfailed", error=True)
        codex.step("make", "failed", status=2)
    for name, log in (("claude-code", claude.reply()), ("codex", codex.reply())):
        log.save(tmp_path / name)
        log.fork().prompt().reply().save(tmp_path / name)
        printed = replay(args=[tmp_path / name])
        assert printed.out.count(f"({name})") == printed.out.count("retry: deny at Bash") == 1
        assert "Replayed 2 turns of 2 sessions, with 3 tool calls. Tokens: 600." in printed.prose


def test_a_command_goes_to_the_original_even_if_it_was_resumed_after_its_fork(replay, tmp_path):
    original = ClaudeLog().prompt()
    for _ in range(3):
        original.step(("Bash", {"command": "make"}), output="Exit code 2\nfailed", error=True)
    fork = original.reply().fork()
    fork.session = "00000000-0000-4000-8000-000000000000"
    os.utime(fork.prompt().reply().save(tmp_path / "claude"), (1, 1))
    original.prompt(ms=60_000).reply().save(tmp_path / "claude")

    assert json.loads(replay(args=[tmp_path / "claude", "--json"]).out)["session"] == original.session
