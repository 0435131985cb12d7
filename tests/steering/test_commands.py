"""`status`, `stop`, `allow` and `pause`, on a real daemon."""

import asyncio
import os
import pty

import pytest

from sidecar.client import ask
from sidecar.errors import SidecarError
from tests.daemon.peer import Peer, event, question, write
from tests.steering.conftest import PRICE, Agent
from tests.support.waiting import until
from tests.team.conftest import server, team  # noqa: F401 - fixtures

WAITING = '[spend]\nat_cap = "wait"\n'


def running(sidecar):
    return {line["session"]: line for line in sidecar.json("status") if line["type"] == "session"}


def test_status_shows_each_running_prompt_with_its_subagents_state_cost_and_budget(sidecar, start):
    peer = start(f"{WAITING}max_usd_per_prompt = 1\nmax_usd_per_day = 10")
    assert "Nothing is running." in sidecar.cli("status").stdout
    agents = {
        name: Agent(peer, name, workspace=f"/code/{name}\x1b[2J")
        for name in ("model", "tool", "approval", "resuming", "held")
    }
    agents["model"].step(25)
    agents["model"].call(write("a"))
    Agent(peer, "child", parent="model").step(50)
    agents["tool"].exchange(write("open"))
    agents["approval"].send("approval", waiting=True)
    agents["resuming"].exchange(question("model_error", code="SERVER"))
    assert [agents["held"].step(100), agents["held"].step()] == ["allow", "hold"]
    Agent(peer, "ended").end()

    lines = running(sidecar)
    assert {name: line["state"] for name, line in lines.items()} == {name: name for name in agents}
    assert (lines["model"]["costUsd"], lines["model"]["subagents"]) == (0.75, 1)
    assert lines["model"]["budget"]["files"] == {"used": 1, "limit": 12}
    shown = sidecar.cli("status").stdout
    assert "\x1b" not in shown
    assert "max_usd_per_day everyone $1.75 $10.00 18%" in " ".join(shown.split())


def test_stop_cancels_a_tree_and_holds_until_a_new_prompt_across_a_restart(sidecar, start):
    peer = start()
    root, child, other = Agent(peer, "session-root"), Agent(peer, "child", parent="session-root"), Agent(peer, "other")

    assert sidecar.cli("stop", "roo").stdout == "Stopping session-root, with 1 subagent.\n"
    assert {(o["order"], o["session"]) for o in (peer.reply(), peer.reply())} == {
        ("cancel", "session-root"),
        ("cancel", "child"),
    }
    child.end("aborted"), root.end("aborted")
    sidecar.kill()
    root.peer = other.peer = start()
    assert root.prompt("goal").step() == "stop"
    assert root.end("stopped").prompt().step() == other.step() == "allow"
    assert {(turn["reason"], turn["stoppedBy"]) for turn in sidecar.turns(3)} == {("stopped", "person")}
    assert [(d["policy"], d["command"]) for d in sidecar.decisions()] == [("person", "stop")]

    assert "other" in sidecar.cli("stop", "--all").stdout
    assert root.step() == other.step() == "stop"
    assert "no session 'nobody'" in sidecar.cli("stop", "nobody", check=False).stderr


def test_allow_grants_files_to_one_prompt_alone(sidecar, start):
    peer = start("[budget]\nmax_files = 1")
    agent, other = Agent(peer), Agent(peer, "other")
    assert sidecar.cli("allow", "s", "--files", 1).stdout == "Granted this prompt 1 file more.\n"

    assert [agent.call(write(name)) for name in "abc"] == ["allow", "allow", "deny"]
    assert [other.call(write(name)) for name in "ab"] == ["allow", "deny"]
    agent.end().prompt()
    assert [agent.call(write(name)) for name in "de"] == ["allow", "deny"]
    assert sidecar.json("decisions", "--command", "grant")[0]["figures"] == {"files": 1}


def test_a_grant_after_the_turn_has_ended_is_for_the_persons_next_message_alone(sidecar, start):
    agent = Agent(start("[budget]\nmax_files = 1\n[spend]\nmax_usd_per_day = 1"))
    agent.step(100)
    agent.end()
    granted = sidecar.cli("allow", "s", "--files", 1, "--usd", 1).stdout
    assert granted.startswith("Granted the next prompt 1 file and $1.00 more.")
    assert sidecar.json("decisions", "--command", "grant")[0]["figures"]["next_prompt"]

    def admitted(kind):
        agent.prompt(kind)
        result = [agent.call(write(name)) for name in "abc"].count("allow"), agent.step()
        agent.end()
        return result

    assert [admitted(kind) for kind in ("schedule", "person", "person")] == [(1, "stop"), (2, "allow"), (1, "stop")]


def test_a_bare_allow_after_a_stop_at_the_prompts_cap_gives_the_next_prompt_more_money(sidecar, start):
    agent = Agent(start("[spend]\nmax_usd_per_prompt = 1"))
    assert [agent.step(100), agent.step()] == ["allow", "stop"]
    agent.end("stopped")

    assert "and $1.00 more" in sidecar.cli("allow").stdout

    agent.prompt()
    assert [agent.step(100), agent.step(100), agent.step()] == ["allow", "allow", "stop"]


@pytest.mark.parametrize("cap", ["prompt", "day"])
def test_allow_frees_a_held_step_for_as_much_as_it_grants(sidecar, start, cap):
    agent = Agent(start(f"{WAITING}max_usd_per_{cap} = 1"))
    assert [agent.step(cents) for cents in (300, 0, 0)] == ["allow", "hold", "hold"]
    assert "`sidecar allow s --usd 1`" in agent.text
    assert "grant money with --usd" in sidecar.cli("allow", "s", "--files", 1, check=False).stdout

    for _ in range(2):
        sidecar.cli("allow", "s", "--usd", "0.5")
        assert agent.order()["order"] == "wake"
        assert [agent.step(cents) for cents in (40, 40, 40)] == ["allow", "allow", "hold"]
    assert len(sidecar.json("decisions", "--command", "hold")) == 3
    assert "with $1.00 more granted" in agent.text
    assert sidecar.ask("statusline", session="s")["details"][-1].endswith("of $1.00, with $1.00 more granted")


def test_the_gui_sees_a_held_subagent_and_its_repeated_press_adds_nothing(sidecar, start):
    peer = start(f"{WAITING}max_usd_per_prompt = 1")
    root, helper = Agent(peer), Agent(peer, "helper", parent="s")
    root.end()
    assert [helper.step(cents) for cents in (150, 0)] == ["allow", "hold"]

    [row] = sidecar.ask("ledger", root="s", running=True, needs_look=True)["running"]
    assert (row["session"], row["reason"], float(row["costUsd"])) == ("helper", "held", 1.5)
    assert sidecar.ask("ledger", root="other", running=True)["running"] == []
    now = sidecar.ask("in_force", session="s")
    assert (now["runningPrompts"], [cap["cap"] for cap in now["reached"]]) == ([1], ["max_usd_per_prompt"])

    for repeated in (False, True):
        assert sidecar.ask("allow", session="helper", own_prompt=True, repeated=repeated)["held_by"] == []
    assert [helper.step(cents) for cents in (100, 0)] == ["allow", "hold"]


def test_a_pause_says_that_it_lifts_caps_and_can_keep_them_or_cover_one_session(sidecar, start):
    peer = start("[budget]\nmax_files = 1\n[spend]\nmax_usd_per_prompt = 1")

    def guarded(agent):
        agent.end().prompt().step(100)
        return [agent.call(write(name)) for name in "ab"][1] == "deny", agent.step() == "stop"

    one, two = Agent(peer, "one"), Agent(peer, "two")
    assert "spend caps are lifted too" in sidecar.cli("pause", "--no-keep-caps").stdout
    assert guarded(one) == (False, False)
    assert "It is not enforced just now" in sidecar.json("decisions", "--command", "alert")[-1]["text"]
    assert "spend caps still hold" in sidecar.cli("pause").stdout
    assert guarded(one) == (False, True)

    sidecar.cli("resume")
    sidecar.cli("pause", "--session", "one", "--no-keep-caps")
    assert (guarded(one), guarded(two)) == ((False, False), (True, True))
    sidecar.cli("resume", "--session", "one")
    assert guarded(one) == (True, True)
    assert [turn["paused"] for turn in sidecar.turns() if turn["session"] == "one"][:4] == [True] * 4


def test_a_host_reaches_only_its_own_sessions_and_cannot_grant_itself_past_a_shared_cap(team, server):  # noqa: F811
    def asks(host, query, **args):
        return asyncio.run(ask(team.login(host), query, args))

    server.configure(f"{WAITING}max_usd_per_day = 1\n{PRICE}")
    with Peer(team.login("alice")) as first, Peer(team.login("bob")) as second:
        alice, bob = Agent(first, "of-alice"), Agent(second, "of-bob")
        assert [prompt["session"] for prompt in asks("alice", "sessions")["prompts"]] == ["of-alice"]
        for query in ("stop", "allow", "pause"):
            with pytest.raises(SidecarError, match=r"no session|own login"):
                asks("alice", query, session="of-bob")

        assert [alice.step(100), alice.step()] == ["allow", "hold"]
        assert asks("alice", "allow", session="of-alice", usd=50)["held_by"] == ["max_usd_per_day"]
        assert alice.step() == "hold"
        server.cli("allow", "of-alice", "--usd", 1)
        assert (alice.step(), bob.step()) == ("allow", "hold")
        assert asks("alice", "stop", all=True)["sessions"] == ["of-alice"]
        assert (alice.step(), bob.step()) == ("stop", "hold")


@pytest.mark.parametrize("sends_its_clock", [True, False])
def test_a_wrong_clock_gets_no_host_past_a_shared_cap_and_is_reported(sidecar, start, sends_its_clock):
    peer = start("[spend]\nmax_usd_per_day = 1")
    agent = Agent(peer)

    def step_dated(days, cents):
        at = event("x")["at"] + days * 86_400_000
        sent = {"sent": at} if sends_its_clock else {}
        reply = peer.send(question("step", model="cent", at=at), **sent)
        peer.send(event("model_done", model="cent", input=cents, at=at), **sent)
        return reply["commands"][-1]["command"]

    agent.step(20)
    assert [step_dated(31 * month, 10) for month in (-4, -3, -2, -1, 1, 2, 3, 4)] == ["allow"] * 8
    assert step_dated(-1, 0) == "stop"
    [clock] = [finding for finding in sidecar.json("doctor", "--quick") if finding["check"] == "clock"]
    assert "24h0m behind" in clock["detail"]
    assert agent.step() == "stop"
    until(lambda: not sidecar.ask("ping")["troubles"], "the right clock to be noticed")


def test_a_runaway_can_be_stopped_while_the_settings_file_has_a_slip(sidecar, start):
    sidecar.cli("install")
    agent = Agent(start("[spend]\nmax_usd_per_day = 1"))
    agent.step(100)
    sidecar.configure("[spend]\nmax_usd_per_day = $10")

    assert agent.step() == "stop"
    assert (
        f"The settings file was refused, so what was last saved there is not in force: {sidecar.paths.settings}"
        in agent.text
    )
    assert "last good settings" in sidecar.cli("status").stdout
    assert sidecar.cli("stop", "--all").stdout == "Stopping s.\n"


def test_a_bare_allow_means_the_session_whose_latest_prompt_met_a_limit(sidecar, start):
    peer = start(f"[budget]\nmax_files = 1\n{WAITING}max_usd_per_prompt = 1")
    fine, moved_on, denied, held = (Agent(peer, name) for name in ("fine", "moved-on", "denied", "held"))
    assert "no session is held" in sidecar.cli("allow", check=False).stderr
    assert [moved_on.call(write(name)) for name in "ab"] == ["allow", "deny"]
    child = Agent(peer, "child", parent="denied")
    assert [child.call(write(name)) for name in "ab"] == ["allow", "deny"]
    child.end(), denied.end(), fine.call(write("a"))
    sidecar.turns(2)
    moved_on.end().prompt()

    assert sidecar.cli("allow").stdout.startswith("denied  dsh in repo, met the change budget")

    assert [denied.prompt().call(write(name)) for name in "ab"] == ["allow", "allow"]
    assert [held.step(100), held.step()] == ["allow", "hold"]
    assert sidecar.cli("allow", "--usd", "1").stdout.startswith("held  dsh in repo, held")
    assert held.step() == "allow"


def test_a_bare_stop_means_the_running_session_and_offers_a_choice_among_several(sidecar, start):
    peer = start()
    assert sidecar.cli("stop").stdout == "Nothing is running.\n"
    first, second = Agent(peer, "first"), Agent(peer, "second", workspace="/code/shop\x1b[2J")
    refused = sidecar.cli("stop", check=False, input="1\n").stderr
    assert "2 sessions are running; name one" in refused and "second  dsh in shop\\x1b[2J" in refused
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"3\n2\n")

    assert "Stopping second." in sidecar.cli("stop", stdin=terminal).stdout

    os.close(keyboard), os.close(terminal)
    assert [first.step(), second.step()] == ["allow", "stop"]
    second.end("stopped")
    assert sidecar.cli("stop").stdout == "Stopping first.\n"
