import pytest

from sidecar.demo.tools import bash, read, write
from sidecar.protocol import wire


def settle(session, status):
    [(latest,)] = session.rig.db.execute("SELECT max(id) FROM decisions")
    session.send(wire.Applied, command="deny", decisions=[latest], status=status)


def test_a_denial_shows_its_policy_figures_and_the_settings_of_its_time(desk):
    desk.configure("[budget]\nmax_files = 1")
    session = desk.rig.session()
    for path in "abc":
        session.call(write(path))
    desk.configure("[budget]\nmax_files = 50")

    text = desk.text("decisions")
    assert "02:00:00 denied budget root 1 write 1" in text
    assert 'Figures: files="2/1", path="b" Settings: enabled=true, max_files=1, max_mutations=24' in text
    assert text.endswith("Settings: as for id 1")
    [second] = desk.json("decisions", "--id", 2)
    assert (second["at"], second["command"], second["tool"]) == ("2026-12-02T02:00:00.000Z", "deny", "write")
    assert (second["figures"], second["settings"]["max_files"]) == ({"files": "2/1", "path": "c"}, 1)


def test_a_run_of_equal_denials_is_printed_once_and_then_the_stop(desk):
    session = desk.rig.session()
    while session.step().command != "stop":
        session.call(read("missing"), "error", "not found")

    text = desk.text("decisions")
    assert text.count("Retry breaker") == 1
    assert "5 times in a row, up to id 5. 02:00:00 stopped stop root" in text
    assert "retry_gate=2" in text
    assert "slow_block_ms" not in text
    assert len(desk.json("decisions")) == 6
    assert [line["id"] for line in desk.json("decisions", "--command", "stop")] == [6]


@pytest.mark.parametrize(
    ("status", "shown"),
    [
        ("issued", "continued continue root 1 - 1 in repo Sent, but the bridge has not reported"),
        ("applied", 'continued continue root 1 - 1 in repo Message to the model: "continue"'),
        ("cancelled", "not continued continue root 1 - 1 in repo Not carried out: the turn was cancelled first."),
        ("from-a-newer-bridge", "Not carried out: from-a-newer-bridge."),
    ],
)
def test_the_outcome_follows_what_the_bridge_reported(desk, status, shown):
    session = desk.rig.session()
    session.send(wire.CutOff)
    settle(session, status)

    assert shown in desk.text("decisions")
    continued = [row["continued"] for row in desk.json("report", type="policy")]
    assert continued == ([1] if status in ("issued", "applied") else [])


def test_observe_mode_shows_what_would_have_happened_apart_from_what_did(desk):
    desk.configure('mode = "observe"\n[budget]\nmax_files = 1')
    session = desk.rig.session()
    session.call(write("a"))
    session.call(write("b"))
    session.end()

    assert "would deny budget" in desk.text("decisions")
    assert "would have been denied by budget (1)" in desk.text("turns")
    assert "budget (would have) 1 0 0 0" in desk.text("report")
    assert desk.json("report")[0]["blocked"] == 0
    for command in ("turns", "report", "decisions", "advice"):
        assert "Only observing" in desk.text(command)
        assert "Only observing" in desk.run(command, "--json").err


def test_no_decisions_is_not_passed_off_as_all_well_when_calls_ran_unchecked(desk):
    desk.rig.session("guarded").end()
    assert "No decisions yet" in desk.text("decisions")
    assert "gap" not in desk.text("decisions")

    session = desk.rig.session()
    session.call(bash("ls"), unchecked=True)
    session.call(bash("pwd"), unchecked=True)
    session.end()
    for command in ("decisions", "report"):
        assert "1 turn had a gap in guarding, and 2 calls ran unchecked." in desk.text(command)
        assert "gap" not in desk.text(command, "--session", "guarded")
