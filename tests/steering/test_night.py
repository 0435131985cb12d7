"""`sidecar night`, `sidecar summary` and the alert `finished`, with a real daemon and scripted bridges."""

import asyncio
import json
import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from policies import night as policy
from policies.facts import Facts, Night
from sidecar import cli
from sidecar.daemon.keep_awake import PROGRAMS, KeepAwake
from sidecar.days import from_iso, iso, parse_end
from sidecar.engine.logged_spend import LoggedSpend
from sidecar.errors import SidecarError
from sidecar.store.logs import FoundCost
from tests.daemon.peer import write
from tests.steering import conftest
from tests.support.awake import Inhibitor
from tests.support.machine import Clock
from tests.support.receiver import Receiver
from tests.support.waiting import until

BERLIN = ZoneInfo("Europe/Berlin")
UUID = "3f2a9c1e-5b7d-4e21-9a40-0c8d6e1f2b3a"


class Agent(conftest.Agent):
    """Its turns take time."""

    def exchange(self, *events):
        return super().exchange(*(each | {"mono": each["at"]} for each in events))


@pytest.fixture
def inhibitor(sidecar, tmp_path):
    sidecar.env["PATH"] = f"{tmp_path / 'bin'}:/usr/bin:/bin"
    return Inhibitor(tmp_path / "bin")


@pytest.fixture
def receiver():
    with Receiver() as serving:
        yield serving


def alerts_to(receiver):
    return f'[notify]\nurls = ["{receiver.url}"]\n'


def printed(sidecar, *args, **options):
    """What a command prints, without its wrapping."""
    done = sidecar.cli(*args, **options)
    return " ".join((done.stdout + done.stderr).split())


def alert(receiver, number):
    receiver.titles(number)
    taken = receiver.taken[number - 1]
    return taken["title"], taken["message"]


def read_week(agent, used):
    resets = (int(time.time()) // 3600 + 48) * 3_600_000
    agent.send("windows", readings=[{"length_ms": 7 * 86_400_000, "used_percent": used, "resets_at": resets}])


def test_the_total_counts_from_now_and_only_a_person_raises_it_or_ends_it(sidecar, start, receiver, inhibitor):
    agent = Agent(start(alerts_to(receiver)), UUID, workspace="/code/shop")
    agent.step(500)
    began = printed(sidecar, "night", "--usd", "2", "--for", "9h")
    assert "All agents together are stopped at $2.00" in began and "no alert URL" not in began
    assert [agent.step(cents) for cents in (170, 30, 0)] == ["allow", "allow", "stop"]
    assert "about $2.00 of $2.00 spent tonight" in agent.text and "sidecar night" not in agent.text
    agent.end("stopped")
    assert alert(receiver, 1)[0] == "shop: the night's total is nearly used"
    title, body = alert(receiver, 2)
    assert title == "shop: the night's total is used up"
    assert "still at the night's total" in printed(sidecar, "allow", UUID, "--usd", "5", check=False)

    as_agent = {"env": {"CLAUDE_CODE_SESSION_ID": "c"}, "check": False}
    for flags in (["--usd", "3"], ["--for", "1h"], ["--end"]):
        assert "only a person may" in printed(sidecar, "night", *flags, **as_agent)
    assert "$2.00 of $1.50" in printed(sidecar, "night", "--usd", "1.5", **as_agent)
    assert agent.prompt().step() == "stop"
    agent.end("stopped")

    sidecar.cli(*re.search(r"`sidecar (night --usd .*?)`", body)[1].split())
    assert agent.prompt().step(10) == "allow"
    [night] = [line for line in sidecar.json("status") if line["type"] == "night"]
    assert (night["spentUsd"], night["limitUsd"]) == (2.1, 4)
    assert abs(from_iso(night["until"]) - from_iso(night["since"]) - 9 * 3_600_000) < 1000

    ended = printed(sidecar, "night", "--end")
    assert "about $7.10" in ended and "The night itself used about $2.10 of $4.00" in ended
    title, body = alert(receiver, 4)
    assert title == "Night over: nothing needs you, $2.10" and "`sidecar stop --all`" in body
    assert [agent.step(900), agent.step()] == ["allow"] * 2
    assert "No night is running" in printed(sidecar, "night", "--end", **as_agent)
    sidecar.ask("night", start=True, usd=1)
    assert agent.step() == "allow"


def test_the_share_of_the_week_is_one_total_over_the_subscriptions(sidecar, start, inhibitor):
    peer = start()
    agents = [Agent(peer, name, harness=name) for name in ("claude-code", "codex")]
    began = printed(sidecar, "night", "--week-percent", "5%")
    assert "no alert URL" in began and "no harness has told of a weekly window" in began
    for agent, readings in zip(agents, [(40, 43), (70, 72)], strict=True):
        for used in readings:
            assert agent.step() == "allow"
            read_week(agent, used)
    assert [agent.step() for agent in agents] == ["stop"] * 2
    assert [line["weekPercent"] for line in sidecar.json("summary")] == [5, 3, 2, 5]


def test_what_only_a_log_told_of_counts_towards_the_night_that_it_fell_in():
    night = Night(since=1000, until=2000, money=10**9)
    turns = [FoundCost("h", f"s{at}", "s", "/p", at - 100, at, 4 * 10**8) for at in (900, 1500, 2500)]
    logged = LoggedSpend(turns, BERLIN, night).sums

    def shares(night):
        return [use.share for use in policy.uses(policy.State(1000, 10**8), Facts(spent_in_logs=logged, night=night))]

    assert (shares(night), shares(Night(3000, 4000, 10**9))) == ([0.5], [0])


def test_the_machine_is_kept_awake_only_while_a_night_has_work(sidecar, start, receiver, inhibitor, tmp_path):
    clock = Clock(tmp_path)
    sidecar.env |= clock.env
    start(alerts_to(receiver))
    assert not inhibitor.holds
    sidecar.ask("night", start=True, usd=5)
    until(lambda: inhibitor.holds, "a hold")
    clock.shift(3600)
    until(lambda: not inhibitor.holds, "the release")
    agent = Agent(start(alerts_to(receiver)))
    agent.step(10)
    until(lambda: inhibitor.holds, "a hold for the work")
    sidecar.kill()
    until(lambda: not inhibitor.holds, "the release at a crash")

    clock.shift(3 * 86_400)
    inhibitor.refuse()
    sidecar.start()
    until(lambda: "The night used about $0.10 of $5.00" in str(receiver.taken), "the summary")
    assert sidecar.json("summary")[0]["type"] == "night"
    began = printed(sidecar, "night")
    assert "cannot be kept awake" in began and "Access denied" in began and "stays awake" not in began
    assert "the night has no total" in began


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_system_s_program_holds_until_it_is_released(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    async def run():
        awake = KeepAwake()
        assert "PATH" in await awake.hold()
        inhibitor = Inhibitor(tmp_path, name)
        assert await awake.hold() == ""
        until(lambda: inhibitor.holds, "a hold")
        await awake.release()
        until(lambda: not inhibitor.holds, "the release")

    asyncio.run(run())


def test_the_summary_begins_with_what_needs_the_person_and_needs_no_daemon(sidecar, start):
    peer = start('[budget]\nmax_files = 1\n[spend]\nmax_usd_per_prompt = 1\nat_cap = "wait"')
    assert "no agent worked" in printed(sidecar, "summary")
    good = Agent(peer, "good", workspace="/code/docs")
    good.end("error", failure="AUTH").prompt().step(20)
    child = Agent(peer, "child", parent="good")
    child.step(5)
    child.end(), good.end()
    Agent(peer, UUID, workspace="/code/my shop\x1b[2J", harness="claude-code").end("error", failure="QUOTA")
    over = Agent(peer, "over")
    assert [over.call(write(name)) for name in "ab"] == ["allow", "deny"]
    over.end()
    held = Agent(peer, "held", workspace="/code/api")
    assert [held.step(100), held.step()] == ["allow", "hold"]
    Agent(peer, "asking").send("approval", waiting=True)

    text, lines = printed(sidecar, "summary"), sidecar.json("summary")

    needs = [line for line in lines if line["type"] == "need"]
    assert [(need["session"], need["kind"]) for need in needs] == [
        ("held", "waiting"),
        ("asking", "waiting"),
        (UUID, "failed"),
        ("over", "unfinished"),
    ]
    assert needs[2]["commands"] == [f"cd '/code/my shop\x1b[2J' && claude --resume {UUID}"]
    assert "\x1b" not in text and text.index("Needs you") < text.index("Prompts")
    prompts = [(line["session"], line["ending"], line["costUsd"]) for line in lines if line["type"] == "prompt"]
    assert prompts[:2] == [("good", "error", 0), ("good", "completed", 0.25)] and ("held", "held", 1) in prompts
    assert (lines[-1]["type"], lines[-1]["costUsd"], lines[-1]["running"]) == ("total", 1.25, 2)
    sidecar.cli(*needs[0]["commands"][0].split()[1:])
    assert held.step() == "allow"
    sidecar.stop()
    assert sidecar.json("summary", "--since", "1h")[-1]["costUsd"] == 1.25
    assert "is not a time" in printed(sidecar, "summary", "--since", "dusk", check=False)


def test_only_a_long_prompt_that_has_really_ended_is_alerted_as_finished(sidecar, start, receiver):
    peer = start(f"{alerts_to(receiver)}finished_after_ms = 60000")

    def began_long_ago(name):
        agent = Agent(peer, name, workspace=f"/code/{name}")
        agent.end("aborted").turn += 1
        then = round(time.time() * 1000) - 3_600_000
        return agent.send("turn_start", at=then).send("message", kind="person", at=then)

    Agent(peer, "short").end()
    began_long_ago("goal").end().prompt("goal")
    done = began_long_ago("done")
    done.step(30), done.call(write("a")), done.end()

    title, body = alert(receiver, 1)
    assert title == "done: the work is finished" and "about $0.30, 1 file changed" in body
    assert "`sidecar diff done`" in body
    sidecar.ask("job_start", job="j")
    Agent(peer, "worker", workspace="/code/ci", job="j").end()
    sidecar.ask("job_end", job="j", ending={"outcome": "unfinished", "exitStatus": 94, "check": "failed", "rounds": 5})
    title, body = alert(receiver, 2)
    assert title == "ci: the job is unfinished" and body.startswith("Its check still failed after 5 rounds.")
    assert "check still failed" in json.dumps(sidecar.json("summary")[0])


def test_a_crash_just_after_a_prompts_end_does_not_lose_its_alert(sidecar, start, receiver):
    agent = Agent(start(f"{alerts_to(receiver)}finished_after_ms = 3000"), "done", workspace="/code/done")
    agent.end("aborted").turn += 1
    then = round(time.time() * 1000) - 3_600_000
    agent.send("turn_start", at=then).send("message", kind="person", at=then).end()
    sidecar.kill()
    sidecar.start()

    assert alert(receiver, 1)[0] == "done: the work is finished"


@pytest.mark.parametrize(
    ("now", "typed", "end"),
    [
        ("2027-01-05T23:00+01:00", "7:00", "2027-01-06T06:00"),
        ("2027-01-06T01:00+01:00", " 6:30 am", "2027-01-06T05:30"),
        ("2027-01-06T07:00+01:00", "7", "2027-01-07T06:00"),
        ("2027-01-06T07:00+01:00", "11PM", "2027-01-06T22:00"),
        ("2027-01-06T07:00+01:00", "2027-01-08 07:00", "2027-01-08T06:00"),
        ("2027-03-27T23:00+01:00", "07:00", "2027-03-28T05:00"),
        ("2027-03-27T23:00+01:00", "2:30", "2027-03-28T01:30"),
        ("2027-10-30T23:00+02:00", "07:00", "2027-10-31T06:00"),
        ("2027-10-31T02:45+02:00", "2:30", "2027-10-31T01:30"),
    ],
)
def test_until_is_the_next_time_that_the_clock_shows(now, typed, end):
    assert iso(parse_end(typed, BERLIN, from_iso(now))) == f"{end}:00.000Z"


@pytest.mark.parametrize("typed", ["dawn", "25:00", "8h", "2027-01-08", "2020-01-01T07:00", "0001-01-01T00:00", ""])
def test_an_end_that_is_no_time_to_come_is_refused(typed):
    with pytest.raises(SidecarError, match="--until"):
        parse_end(typed, BERLIN, round(datetime(2027, 1, 6, tzinfo=BERLIN).timestamp() * 1000))


@pytest.mark.parametrize("flags", ["--usd 0", "--usd 1,5", "--week-percent 0.2", "--for 8", "--for 8h --until 7"])
def test_a_flag_that_is_not_understood_starts_no_night(flags, capsys):
    with pytest.raises(SystemExit):
        cli.main(["night", *flags.split()])
    assert flags.split()[0] in capsys.readouterr().err
