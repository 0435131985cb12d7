from sidecar.daemon import inbox
from sidecar.protocol import frames
from tests.daemon.peer import call, event, opening, verdicts, write


def shell(command):
    return call("bash", {"command": command})


def test_huge_and_deep_commands_are_judged(broker, sidecar, peer):
    peer.send(*opening())
    document = peer.send(shell("cat > big.txt <<EOF\n" + "a line of $text\n" * 65_536 + "EOF"))
    assert "payload bytes would reach 1048576/262144" in document["commands"][0]["text"]

    for opener, closer in (("(", ")"), ("echo $(", ")"), ("{ ", "; }"), ("if true; then ", "; fi"), ('"$(', ')"')):
        assert verdicts(peer.send(shell(f"{opener * 10_000}echo > f{closer * 10_000}"))) == ["allow"]
    assert verdicts(peer.send(shell("echo " + "word " * 40_000))) == ["allow"]
    assert not sidecar.logged("policy_failed", "frame_failed", "frame_refused")


def test_frames_past_a_limit_are_refused_and_logged_and_the_next_one_is_served(broker, sidecar, peer):
    causes = [
        peer.send(shell("x" * frames.MAX_BYTES))["refused"],
        peer.send(*[event("gap")] * (frames.MAX_EVENTS + 1))["refused"],
    ]
    peer.publish(b"\xff not a frame")

    assert causes == [
        "it is longer than 4194304 bytes",
        "it holds more than 1024 events",
    ]
    assert verdicts(peer.send(*opening(), write("a"))) == ["allow"]
    assert [line["cause"] for line in sidecar.logged("frame_refused")][:-1] == causes


def test_what_a_newer_bridge_adds_is_ignored_and_a_bad_event_spares_its_frame(sidecar, peer):
    reply = peer.send(*opening(), event("from_the_future"), write("a", colour="red"), priority=1)
    assert verdicts(reply) == ["allow"]
    assert not sidecar.logged("event_refused")

    assert verdicts(peer.send(event("turn_end", reason=5), write("b"))) == ["allow"]
    assert "$.reason" in sidecar.logged("event_refused")[0]["cause"]


def test_a_turn_that_loses_a_malformed_event_is_marked(sidecar, peer):
    peer.send(*opening(), event("model_done", model="m", input=-1), event("turn_end", reason="completed"))

    [turn] = sidecar.turns(1)
    assert (turn["incomplete"], turn["lostEvents"]) == (True, 1)


def test_a_flooding_bridge_takes_a_bounded_share_of_the_inbox():
    waiting = inbox.Inbox()
    for n in range(1000):
        waiting.put("flood", b"%d" % n)
    waiting.put("quiet", b"question")

    assert len(waiting) == inbox.PER_BRIDGE + 1
    assert waiting.take()[:2] == [("flood", b"%d" % (1000 - inbox.PER_BRIDGE)), ("quiet", b"question")]


def test_the_inbox_is_bounded_in_frames_and_in_bytes():
    for payload, fit in ((b"x", inbox.MAX_FRAMES), (bytes(1 << 20), inbox.MAX_BYTES >> 20)):
        waiting = inbox.Inbox()
        for n in range(fit + 5):
            waiting.put(f"bridge {n}", payload)
        assert len(waiting) == fit
