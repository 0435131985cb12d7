import csv
import io
import re

import pytest

from policies.facts import DAY_MS
from sidecar.demo.tools import write
from sidecar.store.advice import AdviceAnswer

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202e[bold]:smile:"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def hostile(desk):
    desk.configure("[budget]\nmax_files = 1\n[spend]\nmax_usd_per_project_day = 1\nmax_usd_per_session = 1")
    session = desk.rig.session(ESCAPES, workspace=f"/{ESCAPES}", parent=f"p{ESCAPES}")
    session.step(model=ESCAPES, input=5)
    for path in "abc":
        session.call(write(path + ESCAPES))
        session.call((ESCAPES, {}), "error", "same", ms=5)
    session.end(ESCAPES)
    desk.rig.store.advice.save(AdviceAnswer(desk.rig.now, "tool", "accept", desk.rig.now + DAY_MS, note=ESCAPES))
    return desk


@pytest.mark.parametrize("command", ["turns", "turns --csv", "report", "decisions", "advice"])
def test_terminal_escapes_and_markup_are_spelled_out(hostile, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "400")
    out = hostile.run(*command.split()).out

    assert not CONTROL.search(out)
    assert r"\x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202e[bold]:smile:" in out


@pytest.mark.parametrize("command", ["turns", "report", "decisions", "advice"])
def test_json_keeps_the_text_and_sends_no_escape_to_the_terminal(hostile, command):
    assert not CONTROL.search(hostile.run(command, "--json").out)
    assert ESCAPES in [line.get("session") for line in hostile.json(command)]


def test_an_error_that_names_sessions_spells_their_escapes_out(hostile):
    hostile.record(ESCAPES + "2")

    assert not CONTROL.search(hostile.run("turns", "--session", "\x1b", status=1).err)


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1", "a;=1", 'a;"=1', "a,=1"]
)
def test_no_csv_cell_starts_a_formula_under_either_separator(desk, text):
    texts = dict.fromkeys(("session", "project", "model", "parent", "reason", "suggestion"), text)
    desk.record(**texts, slowest=(f"{text} 1ms",), denials={text: 1})
    out = desk.run("turns", "--csv").out

    for separator in ",;":
        _, row = csv.reader(io.StringIO(out), delimiter=separator)
        assert not [cell for cell in row if cell.strip().startswith(("=", "+", "-", "@", "＝"))]
    assert next(csv.DictReader(io.StringIO(out)))["session"].replace("'", "") == repr(text)[1:-1]
