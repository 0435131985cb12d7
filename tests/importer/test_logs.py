"""`sidecar import --logs` on logs that the tests write, in each harness's formats."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import partial

import pytest

from policies.facts import DAY_MS
from sidecar.days import now_ms
from sidecar.demo.tools import read
from sidecar.harnesses import log_lines
from sidecar.importer import log_pieces, logs
from sidecar.replay.progress import Progress
from sidecar.settings.schema import Retention
from sidecar.store import Store
from tests.replay.claude_logs import ClaudeLog
from tests.replay.codex_logs import CodexLog
from tests.replay.logs import Log

LIST = ("Bash", {"command": "ls"})
YESTERDAY = now_ms() - DAY_MS


class Claude:
    """Each format has the same three methods. A turn has one call, two replies and 240 tokens."""

    folder = "user-home/.claude"

    def begin(self, at):
        return ClaudeLog(at=at)

    def turn(self, log, output="ok"):
        return log.prompt().step(LIST, output=output, thinking="Hm.").reply(thinking="Hm.")

    def fork(self, log):
        return log.fork()


@dataclass
class Codex:
    records: bool = True
    bounds: bool = True
    folder = "user-home/.codex"

    def begin(self, at):
        return CodexLog(at, self.records, self.bounds)

    def turn(self, log, output="ok"):
        return log.prompt().step("ls", output).reply()

    def fork(self, log):
        return log.fork()


@dataclass
class Dsh:
    version: int = 4
    folder = "dsh-home/sessions"

    def begin(self, at):
        return Log(f"session-{at}", at, version=self.version)

    def turn(self, log, output="ok"):
        return log.prompt().step(read("a"), output=output).reply(tokens=140).end()

    def fork(self, log):
        return log.fork("fork")


FORMATS = {
    "claude-code": Claude(),
    "codex": Codex(),
    "codex with totals only": Codex(records=False),
    "codex with no turn bounds": Codex(records=False, bounds=False),
    "dsh": Dsh(),
    "dsh 0.1.5": Dsh(version=3),
}
each_format = pytest.mark.parametrize("writer", FORMATS.values(), ids=FORMATS)


@pytest.fixture
def import_logs(run_import):
    return partial(run_import, "--logs")


@pytest.fixture
def claude_home(tmp_path):
    return tmp_path / Claude.folder


def history(writer, turns=2, at=YESTERDAY):
    log = writer.begin(at)
    for _ in range(turns):
        writer.turn(log)
    return log


def ledger(sidecar):
    return [(turn["turn"], turn["toolCalls"], turn["tokens"]["total"], turn["reason"]) for turn in sidecar.turns()]


def whole(*numbers):
    return [(number, 1, 240, "completed") for number in numbers]


def test_all_three_harnesses_fill_one_ledger_and_a_second_import_reads_nothing(sidecar, import_logs, tmp_path):
    for writer in (Claude(), Codex(), Dsh()):
        history(writer).save(tmp_path / writer.folder)

    dry = import_logs("--dry-run")
    assert dry.count("Turns: 2 would be added.") == 3 and not sidecar.paths.store.exists()
    assert "Codex" not in import_logs("--harness", "dsh")
    said = import_logs()

    assert "Reading Claude Code's logs: 100%" in said and said.count("Tokens: 480 added, costing about $") == 2
    turns = sidecar.turns()
    assert sorted(turn["harness"] for turn in turns) == ["claude-code"] * 2 + ["codex"] * 2 + ["dsh"] * 2
    assert all(turn["fromLog"] and turn["project"] == "/repo" for turn in turns)
    assert sidecar.json("report")[0]["totalTokens"] == 6 * 240
    assert import_logs().count("1 unchanged") == 3 and sidecar.turns() == turns


def test_with_no_logs_it_says_where_it_looked(import_logs):
    said = import_logs(status=1)
    assert all(f"(set {name})" in said for name in ("DSH_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"))


@each_format
@pytest.mark.parametrize(
    "saved",
    [
        lambda log: b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n") + b"\r\n",
        lambda log: log.rstrip(),
        lambda log: log + b'{"type":"from-the-future","message":7,"data":[1],"payload":[1],"time":1}\n',
    ],
    ids=["Notepad", "no last newline", "an unknown kind of line"],
)
def test_a_log_reads_the_same_however_it_was_saved(sidecar, import_logs, tmp_path, writer, saved):
    path = history(writer).save(tmp_path / writer.folder)
    path.write_bytes(saved(path.read_bytes()))
    assert "Left out" not in import_logs()
    assert ledger(sidecar) == whole(1, 2)


@each_format
def test_a_torn_line_is_named_and_a_log_that_grows_ends_as_if_read_at_once(sidecar, import_logs, tmp_path, writer):
    path = history(writer).save(tmp_path / writer.folder)
    first, *lines = path.read_bytes().splitlines(keepends=True)
    for count, line in enumerate(lines):
        path.write_bytes(b"".join([first, *lines[:count], line[:-9]]))
        said = import_logs()
        assert b"call-started" in line or f"{path}: line {count + 2} is torn" in said
    path.write_bytes(b"".join([first, *lines]))
    assert "Left out" not in import_logs()
    assert ledger(sidecar) == whole(1, 2)


@pytest.mark.parametrize("writer", [Claude(), Codex(), Dsh()], ids=["claude-code", "codex", "dsh"])
def test_a_line_of_50_mb_is_read_and_one_over_the_limit_is_named(sidecar, import_logs, tmp_path, writer, monkeypatch):
    writer.turn(writer.begin(YESTERDAY), output="x" * 50_000_000).save(tmp_path / writer.folder)
    assert "Left out" not in import_logs()
    assert ledger(sidecar) == whole(1)

    monkeypatch.setattr(log_lines, "MAX_LINE_BYTES", 1 << 20)
    writer.turn(writer.begin(YESTERDAY + 60_000), output="x" * (2 << 20)).save(tmp_path / writer.folder)
    assert "is longer than the limit of 1 MiB. The rest was imported." in import_logs()
    assert ledger(sidecar)[1] == (1, 0, 240, "completed")


@each_format
def test_only_the_last_turn_and_what_follows_it_are_read_again(sidecar, import_logs, tmp_path, writer):
    log = history(writer, turns=5)
    log.save(tmp_path / writer.folder)
    import_logs()
    writer.turn(log).save(tmp_path / writer.folder)
    assert "Turns: 1 added, 1 imported before." in import_logs()
    assert ledger(sidecar) == whole(*range(1, 7))


@each_format
def test_a_log_that_was_moved_or_rewritten_adds_nothing(sidecar, import_logs, tmp_path, writer):
    path = history(writer).save(tmp_path / writer.folder)
    import_logs()
    (path.parent / "moved").mkdir()
    path = path.rename(path.parent / "moved" / path.name)
    assert "Turns: 0 added, 2 imported before." in import_logs()
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "Turns: 0 added, 2 imported before." in import_logs()
    assert ledger(sidecar) == whole(1, 2)


@each_format
@pytest.mark.parametrize("original", ["read with it", "read before and since deleted"])
def test_a_fork_pays_only_for_its_own_turn(sidecar, import_logs, tmp_path, writer, original):
    log = history(writer)
    path = log.save(tmp_path / writer.folder)
    if original != "read with it":
        import_logs()
        path.unlink()
    fork = writer.turn(writer.fork(log))
    fork.save(tmp_path / writer.folder)
    import_logs()
    paid = [(turn["session"], turn["toolCalls"], turn["tokens"]["total"]) for turn in sidecar.turns()]
    assert paid == [(log.session, 1, 240), (log.session, 1, 240), (fork.session, 1, 240)]


def test_each_turn_goes_to_its_own_session_when_originals_are_resumed_after_their_forks(
    sidecar, import_logs, claude_home
):
    first = history(Claude(), turns=1)
    second = Claude().turn(first.fork())
    third = Claude().turn(second.fork())
    for log in (third, Claude().turn(second), Claude().turn(first)):
        log.save(claude_home)
    import_logs()
    assert Counter(turn["session"] for turn in sidecar.turns()) == {
        first.session: 2,
        second.session: 2,
        third.session: 1,
    }


def test_an_import_that_was_interrupted_is_finished_by_the_next(sidecar, import_logs, claude_home, monkeypatch):
    history(Claude(), turns=5).save(claude_home)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(logs, "STEP_TURNS", 2)
        patch.setattr(Progress, "show", interrupt)
        import_logs(status=130)
    assert ledger(sidecar) == whole(1, 2)
    import_logs()
    assert ledger(sidecar) == whole(*range(1, 6))


@pytest.mark.parametrize("writer", [Claude(), Codex()], ids=["claude-code", "codex"])
def test_a_long_history_is_read_ahead_with_the_same_result(sidecar, import_logs, writer, tmp_path, monkeypatch):
    histories = [history(writer, turns=turns) for turns in (1, 2, 9, 3, 1)]
    files = [log.save(tmp_path / writer.folder) for log in histories]
    with files[1].open("ab") as torn:
        torn.write(b'{"type":"assi')
    alone = import_logs("--dry-run")
    monkeypatch.setattr(log_pieces, "WORTH_WORKERS_BYTES", 0)
    monkeypatch.setattr(log_pieces, "GROUP_BYTES", files[2].stat().st_size - 1)
    monkeypatch.setattr(log_pieces, "AHEAD_BYTES", files[2].stat().st_size - 1)

    assert import_logs("--dry-run") == alone and "torn" in alone
    import_logs()
    assert sum(turn["tokens"]["total"] for turn in sidecar.turns()) == 16 * 240


def test_claude_code_s_reply_counts_once_at_its_highest_and_at_its_cache_s_price(sidecar, import_logs, claude_home):
    sidecar.configure("[prices.models.odd]\ninput = 1\noutput = 10\ncache_read = 100\ncache_write_1h = 1000")
    log = ClaudeLog(at=YESTERDAY).prompt().reply(thinking="Hm.", model="odd", tokens=(1000, 2000, 3000, 4000))
    log.entries.append(log.entries[1])
    log.save(claude_home)
    import_logs()
    (turn,) = sidecar.turns()
    assert turn["tokens"] == {"input": 1000, "output": 2000, "cacheRead": 3000, "cacheWrite": 4000, "total": 10_000}
    assert (turn["modelCalls"], float(turn["costUsd"])) == (1, 4.321)


@pytest.mark.parametrize(
    "places", [["folder"], ["beside"], ["nested"], ["sidechain"], ["nested", "folder"]], ids=" and ".join
)
def test_claude_code_s_subagent_counts_once_wherever_its_lines_are(sidecar, import_logs, claude_home, places):
    log = ClaudeLog(at=YESTERDAY).prompt().step(LIST)
    child = Claude().turn(log.subagent("a1"))
    for entry in child.entries:
        if "nested" in places and "message" in entry:
            log.add("progress", data={"type": "agent_progress", "agentId": "a1", "message": entry})
        elif "sidechain" in places:
            log.entries.append(entry)
    log.now = child.now
    path = log.reply().save(claude_home)
    if "folder" in places:
        child.save(claude_home)
    if "beside" in places:
        child.save(claude_home).rename(path.with_name("agent-a1.jsonl"))

    import_logs()

    assert [(turn["session"], turn["root"], turn["tokens"]["total"]) for turn in sidecar.turns()] == [
        (log.session, log.session, 240),
        ("a1", log.session, 240),
    ]


def test_codex_s_archive_and_older_subagents_are_read(sidecar, import_logs, tmp_path):
    parent = history(Codex(records=False), turns=1)
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent.session}}}
    child = Codex().turn(CodexLog(parent.now, records=False, source=source))
    parent.save(tmp_path / Codex.folder, "archived_sessions")
    child.save(tmp_path / Codex.folder)
    import_logs()
    assert [(turn["parent"], turn["root"]) for turn in sidecar.turns()] == [
        (None, parent.session),
        (parent.session, parent.session),
    ]


def test_by_default_no_turn_is_too_old_to_import_or_to_keep(sidecar, import_logs, claude_home):
    history(Claude(), turns=1, at=YESTERDAY - 5000 * DAY_MS).save(claude_home)
    import_logs()
    with Store.open(sidecar.paths.store) as store, store.transaction():
        assert sum(store.prune(Retention(), now_ms())) == 0
    assert ledger(sidecar) == whole(1)


def test_what_was_too_old_or_estimated_is_named_and_comes_in_once_the_settings_allow(sidecar, import_logs, claude_home):
    sidecar.configure("[retention]\nrecord_days = 30")
    history(Claude(), turns=1, at=YESTERDAY - 40 * DAY_MS).save(claude_home)
    ClaudeLog(at=YESTERDAY).prompt().reply(model="home-made").save(claude_home)
    said = import_logs()
    assert "1 added, 1 too old to keep" in said and "prices are estimated in 1 turn" in said

    sidecar.configure("[retention]\nrecord_days = 50\n[prices.models.home-made]\ninput = 1000\noutput = 0")
    assert "Turns: 1 added, 1 updated" in import_logs()
    assert float(sidecar.turns()[1]["costUsd"]) == 0.1


def test_a_logged_turn_takes_the_place_of_dsh_turnkeeper_s_and_keeps_its_denials(sidecar, sample, run_import):
    run_import()
    old = next(turn for turn in sidecar.turns() if turn["blocked"])
    log = Log(old["session"], old["startedAt"])
    log.turn = old["turn"] - 1
    Dsh().turn(log).save(sample / "sessions")

    run_import("--logs")
    run_import()

    (turn,) = [turn for turn in sidecar.turns() if (turn["session"], turn["turn"]) == (old["session"], old["turn"])]
    assert (turn["tokens"]["total"], turn["blocked"]) == (240, old["blocked"])


def test_a_file_that_is_no_log_is_named_and_the_rest_go_on(sidecar, import_logs, claude_home):
    path = history(Claude()).save(claude_home)
    path.with_name("notes.jsonl").write_text('{"private": "secret"}\n')
    path.with_name("gone.jsonl").symlink_to("nowhere")
    path.with_name("summary.jsonl").write_text(json.dumps({"type": "summary", "summary": "secret"}))
    said = import_logs()
    assert "notes.jsonl: not a Claude Code transcript" in said and "gone.jsonl: cannot be read" in said
    assert "summary.jsonl" not in said and "secret" not in said
    assert ledger(sidecar) == whole(1, 2)
