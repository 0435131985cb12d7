"""What the budget, the meter and `[discard]` do with what checkpoints have shown."""

import pytest

from policies.calls import Loss
from policies.shell import read
from sidecar.demo.tools import bash, write
from sidecar.protocol import wire


def run(session, command, changed=(), **found):
    """Runs a command whose checkpoints show those files as changed."""
    answer = session.ask(bash(command))
    if not answer.denied:
        session.send(wire.Changes, call=answer.call, paths=list(changed), undo="0a1b2c3d", **found)
    return session.finish(answer)


def files(count, prefix="f"):
    return [f"{prefix}{n}" for n in range(count)]


def test_what_a_command_changed_is_charged_in_place_of_the_guess(rig):
    session = rig.session()
    for n in range(30):
        assert not run(session, f"touch a{n} b{n} c{n}").denied
    run(session, "python fix.py", files(11))
    assert not session.call(write("f0")).denied and not session.call(write("twelfth")).denied
    assert "files would reach 13/12" in session.call(write("thirteenth")).text
    session.end()
    assert rig.turns()[0].changed_files == 12


def test_after_a_command_ran_past_the_budget_the_person_is_told_once_and_the_next_change_is_denied(rig):
    session = rig.session()
    run(session, "python fix.py", files(700), more=70)
    (notice,) = session.step().notices
    assert "files reached 770/12" in notice and "`sidecar undo 0a1b2c3d`" in notice
    assert session.step().notices == [] and len(rig.decisions("alert")) == 1
    assert session.call(write("f0")).denied and run(session, "rm *.o").denied
    assert not run(session, "pytest").denied
    assert not run(session, "python again.py", ["f1"]).denied
    assert run(session, "python more.py").denied and not run(session, "git diff | head").denied
    session.end().prompt()
    assert not run(session, "python more.py", ["f1"]).denied and session.step().notices == []


@pytest.mark.parametrize("setting", ["shell = false", "git = false", 'action = "off"'])
def test_a_budget_that_does_not_count_commands_ignores_their_changes(rig, setting):
    rig.configure(f"[budget]\n{setting}")
    session = rig.session()
    run(session, "python fix.py", files(50))
    assert session.step().notices == [] and not session.call(write("a")).denied
    session.end()
    assert rig.turns()[0].changed_files == 51


def test_changes_that_come_after_the_turns_end_reach_its_record(rig):
    session = rig.session()
    run(session, "make &", ["a"])
    session.end().send(wire.Changes, paths=["a", "b"])
    assert [turn.changed_files for turn in rig.turns()] == [2]


@pytest.mark.parametrize(("action", "command"), [("deny", "deny"), ("warn", "allow"), ("off", "allow")])
def test_a_command_that_would_destroy_something_for_good_gets_the_action(rig, action, command):
    rig.configure(f'[discard]\naction = "{action}"')
    answer = rig.session().ask(bash("git clean -fdx"), losses=[Loss("too_large", "data.db")])
    assert answer.command == command
    assert ("data.db, which is too large" in answer.text + "".join(answer.notices)) == (action != "off")


def test_discarding_a_persons_changes_raises_an_alert_that_names_the_undo_command(rig):
    rig.configure('[notify]\nurls = ["json://127.0.0.1:9"]')
    run(rig.session(), "git reset --hard", ["notes.md"], discarded=["notes.md"])
    [(policy, text, _)] = rig.decisions("alert")
    assert policy == "discard" and "1 file (notes.md)" in text
    (alert,) = rig.db.execute("SELECT * FROM alerts").fetchall()
    assert "lost_work" in alert and "`sidecar undo 0a1b2c3d`" in str(alert)


def test_a_command_is_taken_to_only_read_if_every_part_of_it_does():
    reading = ["ls -l", "cd a && git log -3 | head", "sed -n 1,9p a", "rg x 2>/dev/null", "echo $(cat a)", "find ."]
    assert [command for command in reading if not read(command).only_reads] == []
    others = ["ls > a", "echo `rm a`", "echo $(rm a)", "./cat", "git checkout a", "find . -delete", "sort -o a a"]
    others += ["sed -n 1p -i a", "cat <<E\n$(rm a)\nE", "git diff --output=a", "ls; make", "$X", "ls; (", "sh -c ls"]
    assert [command for command in others if read(command).only_reads] == []
