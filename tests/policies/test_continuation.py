import pytest

from sidecar.protocol import wire


def chain(session, cuts):
    return [session.cut_off(f"part {n}").command for n in range(cuts)]


def test_the_cap_ends_a_chain_with_an_alert_and_survives_a_restart(rig):
    session = rig.session()
    assert chain(session, 2) == ["followup"] * 2
    rig.restart()
    assert chain(session, 2) == ["followup", "allow"]
    assert rig.decisions("alert") == [("continue", "Not continued: 3 continuations in a row is the cap.", "recorded")]
    assert chain(session.prompt(), 3) == ["followup"] * 3


def test_a_cap_of_zero_is_no_cap(rig):
    rig.configure('[continue]\nmax_consecutive = 0\ntext = " 继续 "')
    session = rig.session()
    assert {session.cut_off().text for _ in range(20)} == {"继续"}


def test_a_cut_off_that_comes_twice_is_continued_once(rig):
    session = rig.session()
    assert [session.send(wire.CutOff).command for _ in range(2)] == ["followup", "allow"]


def test_our_own_message_resets_nothing_however_late_it_shows_up(rig):
    session = rig.session()
    chain(session, 3)
    rig.now += 600_000
    session.send(wire.Message, kind="cordis-host-runner")
    assert session.cut_off("more").command == "allow"


@pytest.mark.parametrize("reason", ["completed", "error", "aborted"])
def test_any_other_ending_resets_the_count(rig, reason):
    session = rig.session()
    chain(session, 3)
    assert chain(session.end(reason).begin(), 3) == ["followup"] * 3


def test_inside_the_interval_a_followup_is_delayed(rig):
    session = rig.session()
    assert session.cut_off().delay_ms == 0
    rig.now += 400
    assert session.cut_off().delay_ms == 1100


def test_the_count_rises_only_when_the_message_was_sent(rig):
    rig.configure("[continue]\nmax_consecutive = 1")
    session = rig.session()
    session.cut_off(status="queued")
    assert chain(session.begin(), 2) == ["followup", "allow"]


def test_each_skip_records_its_reason(rig):
    rig.configure("[continue]\nsubagents = false")
    session = rig.session()
    session.cut_off("same")
    session.cut_off("same")
    session.prompt().cut_off(queued=True)
    rig.session("child", parent="root").cut_off()
    assert [text for _, text, _ in rig.decisions("skip")] == [
        "Two cut-off replies in a row had the same text.",
        "Queued input goes first.",
        "Subagents are not continued.",
    ]


def test_switching_it_off_stops_a_chain(rig):
    session = rig.session()
    chain(session, 1)
    rig.configure("[continue]\nenabled = false")
    assert session.cut_off("more").command == "allow"
