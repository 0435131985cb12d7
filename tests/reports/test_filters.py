import pytest

from sidecar.demo.tools import read, write
from tests.support.rig import millis


def sessions(desk, *args):
    return [line["session"] for line in desk.json(*args)]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--since", "today"], "cd"),
        (["--since", "yesterday", "--until", "yesterday"], "b"),
        (["--until", "2026-12-01"], "ab"),
        (["--since", "2026-12-02T09:00"], "d"),
        (["--until", "2026-12-02 09:00"], "abc"),
        (["--since", "2026-12-01T16:00Z"], "cd"),
        (["--since", "90m"], "d"),
        (["--since", "2D"], "bcd"),
        (["--since", "999999999w"], "abcd"),
    ],
)
def test_times_are_read_in_the_configured_zone(desk, flags, expected):
    desk.configure('timezone = "Asia/Shanghai"')
    ends = {"a": "11-20T12:00", "b": "12-01T23:59:59.999", "c": "12-02T00:00", "d": "12-02T09:00"}
    for name, end in ends.items():
        desk.record(name, at=millis(f"2026-{end}+08:00"))

    assert sessions(desk, "turns", *flags) == list(expected)
    assert desk.json("report", *flags)[0]["turns"] == len(expected)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--since", "12/02/2026"], 1, "--since '12/02/2026' is not a time; use 2026-12-02"),
        (["--since", "2026-02-30"], 1, "is not a time"),
        (["--until", "9999-12-31"], 1, "is not a time"),
        (["--since", ""], 1, "is not a time"),
        (["--since", "today", "--until", "yesterday"], 1, "--since today is not before --until yesterday"),
        (["--policy", "budgit"], 1, "use one of budget, continue, discard"),
        (["--session", ""], 2, "it is empty"),
        (["--project", "\udcff"], 2, "is not UTF-8"),
        (["--limit", "0"], 2, "not a positive whole number"),
    ],
)
def test_a_bad_filter_is_refused_with_its_cause(desk, flags, status, cause):
    assert cause in desk.run("turns", *flags, status=status).err


def test_a_session_is_found_by_the_start_of_its_id_and_brings_its_subagents(desk):
    first, second = "session-2f3e" + "a" * 28, "session-2f3e" + "b" * 28
    root = desk.rig.session(first)
    child = desk.rig.session("child", parent=first)
    desk.rig.session("grandchild", parent="child").end()
    child.end()
    root.end()
    for name in (second, "job", "job-2"):
        desk.rig.session(name).end()

    assert sessions(desk, "turns", "--session", "2f3eaaaa") == ["grandchild", "child", first]
    assert sessions(desk, "turns", "--session", second) == [second]
    assert sessions(desk, "turns", "--session", "job") == ["job"]
    assert f"fits several sessions: {first}, {second}" in desk.run("turns", "--session", "2f3e", status=1).err
    assert "No turns match: session %. The latest of all is from 2026-12-02" in desk.text("turns", "--session", "%")


def test_a_project_may_be_relative_or_on_another_machine(desk, monkeypatch):
    monkeypatch.chdir(desk.home)
    desk.record("here", project=str(desk.home.resolve()))
    desk.record("windows", project="D:\\Repo")

    assert (
        sessions(desk, "turns", "--project", ".") == sessions(desk, "turns", "--project", f"{desk.home}/") == ["here"]
    )
    assert sessions(desk, "turns", "--project", "D:\\Repo") == ["windows"]


def test_a_policy_selects_where_it_acted_and_a_table_stands_for_its_policies(desk):
    desk.configure("[budget]\nmax_files = 1")
    writer, reader = desk.rig.session("writer"), desk.rig.session("reader")
    for path in "abc":
        writer.call(write(path))
        reader.call(read("missing"), "error", "not found")
    writer.end()
    reader.end()
    desk.rig.session("talker").cut_off("half")
    desk.record("imported", denials={"slow": 1}, imported=True)

    assert sessions(desk, "turns", "--policy", "budget") == ["writer"]
    assert sessions(desk, "turns", "--policy", "continue") == ["talker"]
    assert sessions(desk, "turns", "--policy", "guards") == ["reader", "imported"]
    assert sessions(desk, "decisions", "--policy", "budget") == ["writer", "writer"]
    assert [(row["policy"], row["denied"]) for row in desk.json("report", "--policy", "retry", type="policy")] == [
        ("retry", 1)
    ]
