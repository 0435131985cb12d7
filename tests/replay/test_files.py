"""Logs as they are really found: compressed, copied, torn, or no logs at all."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sidecar.demo.tools import read, write
from sidecar.harnesses import log_lines
from sidecar.replay import progress
from tests.replay.logs import Log


def looping(session="root"):
    return Log(session).prompt().step(*[read("é.py")] * 5, output="same").end()


def denied_sessions(printed):
    return [json.loads(line)["session"] for line in printed.out.splitlines()]


@pytest.mark.parametrize(
    "saved",
    [
        zstandard.compress,
        lambda log: b"".join(zstandard.compress(log[n : n + 7]) for n in range(0, len(log), 7)),
        lambda log: b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n") + b"\r\n\r\n",
        lambda log: log.rstrip(),
        lambda log: log + b'{"type":"from/the-future","time":1,"data":[1]}\n',
    ],
    ids=["one frame", "frames that split lines", "Notepad", "no last newline", "a new kind of event"],
)
def test_a_log_reads_the_same_however_it_was_saved(replay, saved):
    path = looping().save(replay.logs)
    clean = replay()
    path.write_bytes(saved(path.read_bytes()))
    assert replay() == clean and "loop: deny" in clean.out and not clean.err


def test_a_path_may_be_a_log_a_folder_or_a_dsh_home(replay):
    path = looping().save(replay.logs, compressed=True)
    (replay.logs.parent / "ledger.jsonl").write_text("another program's")
    (path.parent / "session.v3.jsonl.zstd").write_text("the format before a migration")
    for source in (path, path.parent, replay.logs.parent):
        printed = replay(args=[source, "--json"])
        assert (denied_sessions(printed), printed.err) == (["root"], "")


@pytest.mark.parametrize(
    ("compressed", "spoil", "message", "replayed"),
    [
        (False, lambda log: log[:-9], "line 17 is torn", True),
        (False, lambda log: log.replace(b'"turn": 1}', b'"turn": "one"}'), "line 2 is torn or has an unknown", True),
        (True, lambda log: log[:-9], "torn: it ends inside a compressed frame. It was replayed up to line 16", True),
        (True, lambda log: log + bytes(64), "damaged", True),
        (False, lambda log: log.replace(b'"version": 4', b'"version": 5'), "unknown log format 5", False),
        (False, lambda log: log.replace(b'"isSeeded": false', b'"isSeeded": true'), "it is a fork", False),
        (False, lambda log: log.replace(b'"id": "bad"', b'"id": "another"'), "holds the same session", False),
        (False, lambda log: log.decode().encode("utf-16"), "no session header in UTF-8", False),
        (False, lambda log: b"[" * 100_000, "not a dsh session log", False),
        (False, lambda log: b"", "it is empty", False),
    ],
)
def test_a_bad_log_is_named_and_the_rest_go_on(replay, compressed, spoil, message, replayed):
    path = looping("bad").save(replay.logs, compressed)
    path.write_bytes(spoil(path.read_bytes()))
    printed = replay(looping("another"), looping("good"), args=["--json"])
    assert printed.status == 0 and printed.err.count("\n") == 1
    assert printed.err.startswith(f"sidecar: {path}: ") and message in printed.err
    assert denied_sessions(printed) == ["another", *["bad"] * replayed, "good"]


def test_a_dead_link_and_an_endless_line_are_named(replay):
    path = looping().save(replay.logs, compressed=True)
    path.write_bytes(path.read_bytes() + zstandard.compress(bytes(1 << 20)) * (2 + (log_lines.MAX_LINE_BYTES >> 20)))
    (replay.logs / "gone.jsonl").symlink_to("nowhere")
    printed = replay(args=["--json"])
    assert "gone.jsonl: cannot be read" in printed.err and "longer than the limit of 64 MiB" in printed.err
    assert denied_sessions(printed) == ["root"]


def test_with_no_logs_it_says_where_it_looked(replay, tmp_path):
    for args, message in [((), "set DSH_HOME"), ([tmp_path / "typo"], "no such file"), ([tmp_path], "or Codex (")]:
        printed = replay(args=args)
        assert printed.status == 1 and str(tmp_path) in printed.err and message in printed.err


def test_half_a_surrogate_pair_and_arguments_that_are_not_json_are_still_calls(replay):
    log = Log().prompt().step(*[write("a", "\ud83d")] * 5, output="\ud83d")
    for _ in range(3):
        log.calls += 1
        log.add("tool/call", callId=f"call_{log.calls}", name="write", arguments='{"file_pa').result("bad", error="X")
    assert [command[1:3] for command in replay.commands(log)] == [("call_5", "loop"), ("call_8", "retry")]


def spots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from spots(item)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(chance=st.randoms(use_true_random=False))
def test_no_value_in_a_log_stops_the_replay(replay, chance):
    log = looping()
    entries = [json.loads(line) for line in log.lines[1:]]
    odd = [None, -1, 0, 2**32, 2**45, 2**70, 1.5, "", "\0", "\ud83d", "x" * 5000, [], {}, True]
    for holder, key in chance.sample(list(spots(entries)), 25):
        holder[key] = chance.choice(odd)
    log.lines[1:] = map(json.dumps, entries)
    assert replay(log).status == 0


def test_progress_goes_to_standard_error_as_lines_or_as_a_bar(replay, sidecar, monkeypatch):
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0)
    assert replay(looping()).err == "Reading dsh's logs: 100%\nReplaying: 100%\n"

    screen, terminal = pty.openpty()
    command, drawn = [*sidecar.command, "replay", replay.logs, "--json"], b""
    with subprocess.Popen(command, env=sidecar.env | {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=terminal) as run:
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):  # Linux ends a terminal with EIO
            while chunk := reader.read(4096):
                drawn += chunk
        assert json.loads(run.stdout.read())["policy"] == "loop"
    assert "Replaying" in drawn.decode() and "━" in drawn.decode()
