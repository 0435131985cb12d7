import json

from tests.daemon.peer import Peer, event, opening, question, verdicts, write


def test_a_cut_off_delivered_twice_gets_one_continuation_even_across_a_restart(broker, sidecar, peer):
    frame = [*opening(), question("cutoff", digest=7)]
    first = peer.send(*frame)
    assert verdicts(first) == ["followup"]
    assert peer.resend(*frame) == first

    sidecar.kill()
    with Peer(sidecar.start().login()) as again:
        assert again.send(*frame) == first
    assert [decision["command"] for decision in sidecar.decisions()] == ["followup"]


def test_an_old_frame_and_a_withdrawn_one_have_no_effect_when_they_arrive_late(sidecar, peer):
    usage = event("model_done", model="m", input=100)
    peer.send(*opening(), usage)
    assert peer.resend(withdrawn=True) == {"seq": 1}

    assert peer.send(withdrawn=True) == {"seq": 2, "withdrawn": True}
    peer.publish(json.dumps({"seq": 1, "events": [usage]}))
    assert peer.resend(usage) == {"seq": 2, "withdrawn": True}

    peer.send(event("turn_end", reason="completed"))
    assert [turn["tokens"]["total"] for turn in sidecar.turns(1)] == [100]


def test_reservations_survive_a_kill(sidecar, peer):
    assert verdicts(peer.send(*opening(), *(write(f"f{n}") for n in range(12)))) == ["allow"] * 12

    sidecar.kill()
    with Peer(sidecar.start().login(), "another") as again:
        assert verdicts(again.send(write("f12"))) == ["deny"]


def test_a_bridge_that_goes_away_in_mid_turn_leaves_a_record(sidecar, peer):
    peer.send(*opening())
    peer.publish('{"gone":true}')

    assert [turn["reason"] for turn in sidecar.turns(1)] == ["interrupted"]
