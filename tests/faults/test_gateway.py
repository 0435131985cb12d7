import tempfile
from pathlib import Path

import pytest

from tests.faults.gateway.agents import Turn
from tests.faults.gateway.properties import cap_breaches, ledger_breaches
from tests.faults.gateway.run import run_leg


def test_tokens_calls_and_caps_hold_through_kills_clock_steps_and_a_full_disk():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are too long for a socket's path
        figures, breaches = run_leg(Path(folder), "apart", "allow", seed=1, kills=16)

    assert breaches == []
    assert figures["calls left to on_failure"] and figures["kills of the daemon"], figures


def turn_of(steps, *, ended, kind="codex"):
    facts = [{"fact": fact, "answered": True} for _ in range(steps) for fact in ("step", "ran")]
    return Turn(7, kind, "s", [each | {"at": 0} for each in facts + ended * [{"fact": "ended", "stopped": False}]])


@pytest.mark.parametrize(
    ("steps", "calls", "marked", "ended", "breaches"),
    [
        (3, 3, False, True, 0),
        (2, 2, True, False, 0),
        (3, 2, False, True, 1),
        (3, 4, False, True, 1),
        (4, 3, True, False, 1),
        (1, 1, True, False, 1),
        (3, 3, True, True, 1),
    ],
)
def test_the_properties_notice_what_is_lost_doubled_or_wrongly_marked(steps, calls, marked, ended, breaches):
    record = {"tokens": {"input": 100 * steps, "output": 7 * steps}, "toolCalls": calls, "incomplete": marked}

    assert len(list(ledger_breaches([turn_of(3, ended=ended)], [record], []))) == breaches


def test_the_properties_notice_a_step_past_what_a_cap_allows():
    turns = [turn_of(steps, ended=True, kind=kind) for steps in (4, 5, 6) for kind in ("claude-code", "codex")]

    assert [len(list(cap_breaches([turn], []))) for turn in turns] == [0, 0, 1, 0, 2, 1]
