from tests.faults.run import run_leg
from tests.faults.team import overlaps


def test_nothing_is_lost_or_doubled_when_a_daemon_the_database_and_a_broker_node_fail(tmp_path):
    figures, breaches = run_leg(tmp_path, "team", "deny", seed=1, decisions=100, kills=5)

    assert breaches == []
    assert figures["kills of the active daemon"] == figures["kills of PostgreSQL"] == 1
    assert figures["terms of a daemon"] >= 3


def test_an_answer_from_a_daemon_that_was_replaced_is_a_breach():
    assert list(overlaps("aabbc")) == []
    assert list(overlaps("aabaa")) == ["daemon a gave 2 answers after another had taken over"]
