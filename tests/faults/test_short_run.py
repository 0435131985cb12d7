import pytest

from tests.faults.properties import budget_breaches, decision_breaches, ledger_breaches
from tests.faults.run import run_leg


@pytest.mark.parametrize(("broker", "on_failure"), [("embedded", "allow"), ("mosquitto", "deny")])
def test_counts_budgets_and_deadlines_hold_through_kills_and_a_bad_network(tmp_path, broker, on_failure):
    figures, breaches = run_leg(tmp_path, broker, on_failure, seed=1, decisions=600, kills=8)

    assert breaches == []
    assert all(figure for name, figure in figures.items() if name != "of them, really short"), figures


def test_the_properties_notice_a_13th_file_and_a_denial_that_is_not_on_record():
    calls = [{"id": n, "file": n, "fails": False, "denial": ""} for n in range(14)]
    calls[13]["denial"] = "Change budget exceeded at 13"
    turns = [{"session": "s", "calls": calls}]

    assert len(list(budget_breaches(turns, {("s", n) for n in range(14)}))) == 1
    assert len(list(decision_breaches(turns, []))) == 1


@pytest.mark.parametrize(
    ("tokens", "incomplete", "killed", "breaches"),
    [(10, False, True, 0), (9, True, True, 0), (9, False, True, 1), (11, True, True, 1), (10, True, False, 1)],
)
def test_the_properties_let_only_a_killed_harness_leave_a_short_record(tokens, incomplete, killed, breaches):
    turn = {"session": "s", "turn": 1, "steps": 1, "tokens": 10, "killed": killed}
    record = {"session": "s", "turn": 1, "tokens": {"total": tokens}, "incomplete": incomplete}

    assert len(list(ledger_breaches([turn], set(), [record]))) == breaches
