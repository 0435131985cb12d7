import pytest

from sidecar.demo.tools import read, write


@pytest.fixture
def spent(rig):
    """A session that can write no further file."""
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session()
    session.step()
    session.call(write("first"))
    return session


def denied_steps(session, count, *also):
    for _ in range(count):
        assert session.step().command == "allow"
        assert session.call(write("more")).denied and session.call(write("still more")).denied
        for use in also:
            session.call(use)


def test_five_denied_steps_end_the_turn_and_the_next_message_runs(rig, spent):
    denied_steps(spent, 5)
    assert spent.step().text == (
        "Stopped by dsh-sidecar: every tool call in the last 5 model steps was denied (budget). "
        "Send a new message to go on."
    )
    assert spent.end("stopped").prompt().step().command == "allow"
    assert rig.turns()[0].errors == 0


def test_one_call_that_runs_resets_the_count(spent):
    denied_steps(spent, 4)
    denied_steps(spent, 1, read("first"))
    denied_steps(spent, 4)
    assert spent.step().command == "allow"


def test_a_step_of_exempt_calls_neither_counts_nor_resets(spent):
    denied_steps(spent, 4, ("todo_write", {}))
    spent.step()
    spent.call(("todo_write", {}))
    denied_steps(spent, 1)
    assert spent.step().command == "stop"
