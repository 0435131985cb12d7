"""Alerts, through Apprise to a receiver on loopback."""

import json
import re
from contextlib import ExitStack

import pytest

from sidecar.receivers import Receiver as Url
from sidecar.receivers import _as_text, by_target
from tests.daemon.peer import call, question, write
from tests.steering.conftest import Agent
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import until


@pytest.fixture
def receivers():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Receiver())


def notify(*receivers):
    return f"[notify]\nurls = {json.dumps([receiver.url for receiver in receivers])}\n"


def delivered(sidecar):
    until(lambda: not sidecar.sql("SELECT id FROM alerts"), "every alert to be delivered")


def test_500_steps_past_a_cap_send_one_alert_that_says_where_and_how_to_go_on(sidecar, start, receivers):
    receiver = receivers()
    agent = Agent(start(f"{notify(receiver)}[spend]\nmax_usd_per_day = 1"), workspace="/code/<b>@here\n*x*")
    agent.call(call("bash", {"command": "echo PRIVATE"}))
    agent.step(100)
    for _ in range(10):
        agent.exchange(*(question("step") for _ in range(50)))
        agent.end("stopped").prompt()
    delivered(sidecar)

    assert receiver.titles(1) == ["a spend cap is reached"]
    assert receiver.taken[0]["title"] == "b here x: a spend cap is reached"
    body = receiver.taken[0]["message"]
    for part in ("$1.00 of $1.00", "`sidecar config set spend.max_usd_per_day 2`", "Host: ", "Session: s\n"):
        assert part in body
    assert "Project: /code/<b>@\u200bhere\\n*x*\n" in body
    assert "PRIVATE" not in body
    printed = sidecar.cli("config").stdout + sidecar.cli("config", "--json").stdout + sidecar.cli("notify").stdout
    kept = b"".join(file.read_bytes() for file in (*sidecar.home.glob("sidecar.db*"), sidecar.log_file))
    assert SECRET not in printed + kept.decode(errors="replace")


def test_a_target_that_fails_neither_repeats_nor_delays_the_alerts_of_its_urls_other_target(sidecar, start, receivers):
    def topics():
        return [alert["topic"] for alert in receiver.taken]

    receiver = receivers()
    receiver.url = f"ntfy://127.0.0.1:{receiver.server_address[1]}/good/bad?mode=private"
    receiver.failing_topics = {"bad"}
    peer = start(notify(receiver))
    for name in ("one", "two"):
        Agent(peer, name).end("error", failure="AUTH")
    until(lambda: topics().count("good") >= 2 and receiver.tries >= 4, "both alerts, and a second try")
    assert [entry["receiver"] for entry in sidecar.logged("alert_failed")] == ["URL 1 (ntfy), target 2"]

    receiver.failing_topics = set()
    delivered(sidecar)
    assert topics() == ["good", "good", "bad", "bad"]


@pytest.mark.parametrize(
    ("url", "count"),
    [
        ("ntfy://one/two?mode=cloud", 2),
        ("tgram://123456789:abcdefg_hijklmnop/100/200/300", 3),
        ("slack://xoxb-1234-1234-abc124/#one/#two", 2),
        ("mailto://me:secret@example.com?to=a@example.com,b@example.com", 2),
        ("ntfy://one", 1),
        ("json://127.0.0.1/a/b", 1),
        ("nothing://a/b", 1),
    ],
)
def test_a_url_is_split_into_its_targets_without_sending(url, count):
    assert len({receiver.mark for receiver in by_target([Url(url, "URL 1")])}) == count


def test_each_cause_sends_one_alert(sidecar, start, receivers):
    receiver = receivers()
    settings = "[budget]\nmax_files = 1\n[stop]\nafter_denials = 1\n[spend]\nmax_usd_per_prompt = 1"
    peer = start(notify(receiver) + settings)
    Agent(peer, "near").step(85)
    over = Agent(peer, "over")
    assert [over.call(write(name)) for name in "abc"] == ["allow", "deny", "deny"]
    over.end()
    Agent(peer, "failed").end("error", failure="AUTH").prompt("goal").end("error", failure="AUTH")
    resumed = Agent(peer, "resumed")
    resumed.exchange(question("model_error", code="SERVER"), question("model_error", code="SERVER"))
    resumed.step()
    Agent(peer, "unchecked").send("gap").send("gap")
    stuck = Agent(peer, "stuck")
    for _ in range(3):
        failing = call("read", {"file_path": "gone"}) | {"digest": 1}
        denied = stuck.exchange(failing)["commands"][-1]["command"] == "deny"
        stuck.send("tool_done", call=failing["call"], outcome="denied" if denied else "error")
        last = stuck.step()
    assert last == "stop"
    stuck.end("stopped")
    sidecar.cli("stop", "--all")
    for name in ("near", "resumed", "unchecked"):
        stuck.name = name
        stuck.end("aborted")
    assert receiver.titles(6) == [
        "a spend cap is nearly reached",
        "the change budget ended the work",
        "a turn failed",
        "a turn has resumed",
        "calls ran unchecked",
        "a turn was stopped",
    ]

    Agent(peer, "asking").send("approval", waiting=True)
    Agent(peer, "hung").exchange(question("step"))
    sidecar.configure(f"{notify(receiver)}approval_after_ms = 400\nstalled_after_ms = 800")
    assert sorted(receiver.titles(8)[6:]) == ["a turn has stalled", "an agent is waiting for you"]
    assert "`sidecar stop hung`" in "".join(alert["message"] for alert in receiver.taken)
    delivered(sidecar)
    assert len(receiver.taken) == 8


def test_the_alert_of_a_hold_frees_it_and_another_comes_when_the_grant_is_used_up(sidecar, start, receivers):
    receiver = receivers()
    agent = Agent(start(f'{notify(receiver)}[spend]\nat_cap = "wait"\nmax_usd_per_day = 1'))
    agent.step(100)
    for count in (1, 2):
        assert [agent.step(), agent.step()] == ["hold"] * 2
        assert receiver.titles(count) == ["a spend cap is reached"] * count
        sidecar.cli(*re.search(r"`sidecar (allow .*?)`", receiver.taken[-1]["message"])[1].split())
        assert agent.step(100) == "allow"
    assert "with the grant used up" in receiver.taken[1]["message"]


def test_a_wait_for_approval_is_alerted_while_a_subagent_works_on(start, receivers):
    receiver = receivers()
    peer = start(f"{notify(receiver)}approval_after_ms = 400")
    root, child = Agent(peer), Agent(peer, "child", parent="s")
    for count in (1, 2):
        root.send("approval", waiting=True)
        until(lambda count=count: child.prompt("task") and len(receiver.taken) == count, "the alert")
        root.send("approval", waiting=False).step()
    assert receiver.titles(2) == ["an agent is waiting for you"] * 2


def test_a_receiver_that_hangs_or_is_down_delays_nothing_and_misses_nothing(sidecar, start, receivers):
    hung, down, well = receivers(), receivers(), receivers()
    hung.awake.clear()
    hung.status = down.status = 503
    settings = notify(hung, down, well) + 'on = ["failed"]'
    peer = start(settings)
    for name in "ab":
        Agent(peer, name).send("gap").end("error", failure="AUTH")

    assert well.titles(2) == ["a turn failed"] * 2
    until(lambda: hung.tries and down.tries > 1, "both to be tried")
    assert Agent(peer, "c").step() == "allow"
    assert "alerts are waiting for URL 2 (json)" in sidecar.cli("status").stdout
    assert sidecar.stop() == 0

    hung.status = down.status = 200
    hung.awake.set()
    start(settings)
    delivered(sidecar)
    assert [len(receiver.taken) for receiver in (hung, down, well)] == [2, 2, 2]


def test_notify_tries_each_url_of_a_file_as_people_save_it(sidecar, receivers):
    assert "No alerts are sent" in sidecar.cli("notify", "--test", check=False).stdout
    good, bad = receivers(), receivers()
    bad.status = 404
    (sidecar.home / "urls").write_bytes(f"\ufeff# mine\r\n {good.url} \r\n\r\n{bad.url}\r\nnosuch://{SECRET}".encode())
    sidecar.configure('[notify]\nurls_file = "urls"')

    tried = sidecar.cli("notify", "--test", check=False)
    assert (tried.returncode, good.titles(1)) == (1, ["a test"])
    assert [line.split(": ")[:2] for line in tried.stdout.splitlines()] == [
        ["URL 1 (json)", "sent"],
        ["URL 2 (json)", "FAILED"],
        ["URL 3 (nosuch)", "FAILED"],
    ]
    assert SECRET not in tried.stdout + tried.stderr


@pytest.mark.parametrize(
    ("form", "shown"),
    [("html", "&lt;a&gt;[x](y)_z_"), ("markdown", r"&lt;a&gt;\[x\]\(y\)\_z\_"), ("text", "<a>[x](y)_z_")],
)
def test_a_path_stays_text_in_each_format(form, shown):
    assert _as_text("<a>[x](y)_z_", form) == shown
