"""Several frames under way take effect once and in order."""

import json

from tests.daemon.peer import Peer, event, opening, verdicts, write


def send(peer, seq, oldest, *events, **fields):
    peer.publish(json.dumps({"seq": seq, "oldest": oldest, "events": events, **fields}))
    return peer.reply()


def test_a_frame_waits_for_the_one_before_it_and_each_reply_outlives_a_restart(sidecar, peer):
    first, second = [*opening(), *(write(f"f{n}") for n in range(12))], write("f12")
    assert send(peer, 2, 1, second) == {"seq": 2, "early": True}
    replies = [send(peer, 1, 1, *first), send(peer, 2, 1, second)]
    assert list(map(verdicts, replies)) == [["allow"] * 12, ["deny"]]

    sidecar.kill()
    with Peer(sidecar.start().login()) as again:
        assert [send(again, 1, 1, *first), send(again, 2, 1, second)] == replies
        assert send(again, 3, 3) == {"seq": 3}
        assert send(again, 1, 1, *first) == {"seq": 1}
    assert [decision["command"] for decision in sidecar.decisions()].count("deny") == 1


def test_the_frames_behind_a_withdrawn_one_do_not_overtake_its_events(sidecar, peer):
    usage, end = event("model_done", model="m", input=100), event("turn_end", reason="completed")
    send(peer, 1, 1, *opening())
    assert send(peer, 2, 2, withdrawn=True) == {"seq": 2, "withdrawn": True}
    assert send(peer, 3, 2, usage, end) == {"seq": 3, "withdrawn": True}
    assert send(peer, 4, 4, usage, usage, end) == {"seq": 4}
    assert [turn["tokens"]["total"] for turn in sidecar.turns(1)] == [200]


def test_a_full_window_and_a_will_sent_at_once_are_no_flood_and_keep_their_order(sidecar, peer):
    window = sidecar.ask("ping")["status"]["window"]
    frames = [opening(), *([event("model_done", model="m", input=1)] for _ in range(window - 1))]
    for _ in range(2):
        for seq, events in enumerate(frames, 1):
            peer.publish(json.dumps({"seq": seq, "oldest": 1, "events": events}))
    peer.publish('{"gone":true}')

    assert [(turn["reason"], turn["tokens"]["total"]) for turn in sidecar.turns(1)] == [("interrupted", window - 1)]
    assert not sidecar.logged("flood")
