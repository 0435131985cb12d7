import json
from datetime import datetime
from decimal import Decimal

import pytest

from policies.facts import HOUR_MS
from sidecar.errors import SidecarError
from sidecar.store import Store


def at(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def rows(page):
    return [(turn["session"], turn["turn"]) for day in page["days"] for turn in day["turns"]]


def test_a_card_has_the_record_and_folds_equal_decisions(desk):
    desk.turn(1, total_ms=900, cost_usd=Decimal("0.25"))
    desk.turn(2, total_ms=5)
    for text, command in [("slow down", "notice"), ("too many", "deny"), ("too many", "deny")]:
        desk.decision(text, command)

    card = desk.ask("card", session="s", turn=1)
    assert (card["record"]["totalMs"], card["record"]["costUsd"]) == (900, 0.25)
    assert [(d["text"], d["count"]) for d in card["decisions"]] == [("too many", 2), ("slow down", 1)]
    assert desk.ask("card", session="s", turn=3)["record"] is None


def test_a_card_of_a_runaway_stays_small_and_keeps_the_stop(desk):
    for number in range(500):
        desk.decision(f"{number} {'x' * 5000}")
    desk.decision("stopped", "stop")

    card = desk.ask("card", session="s", turn=1)
    assert (card["decisions"][0]["text"], len(card["decisions"]), card["omitted"]) == ("stopped", 20, 481)
    assert len(json.dumps(card)) < 25_000


def test_a_prompt_is_summed_under_its_last_turn_with_its_own_hosts_subagents(desk):
    desk.turn(1, prompt=1, cost_usd=Decimal("0.25"))
    desk.turn(2, prompt=1, cost_usd=Decimal("0.5"))
    desk.turn(3, prompt=2, cost_usd=Decimal(8))
    desk.turn(1, session="helper", parent="s", prompt=1, cost_usd=Decimal(1), blocked=2, incomplete=True)
    desk.turn(1, session="helper", parent="s", prompt=1, cost_usd=Decimal(16), host="bob")

    assert desk.ask("card", session="s", turn=1)["prompt"] is None
    assert desk.ask("card", session="helper", turn=1)["prompt"] is None
    totals = desk.ask("card", session="s", turn=2)["prompt"]["totals"]
    expected = {"turns": 3, "subagents": 1, "costUsd": 1.75, "subagentCostUsd": 1, "blocked": 2, "incomplete": 1}
    assert {name: totals[name] for name in expected} == expected


def test_a_refusal_stays_open_through_later_turns_of_its_prompt_until_a_grant(desk):
    def refusals():
        return [each["text"] for each in desk.ask("card", session="s", turn=2)["prompt"]["refusals"]["decisions"]]

    desk.turn(1, prompt=1)
    desk.turn(2, prompt=1)
    desk.decision("too many")
    desk.decision("not enforced", status="observed")
    assert refusals() == ["too many"]
    desk.decision("more", "grant", turn=2, status="recorded")
    assert refusals() == []


def test_a_turn_that_would_have_been_denied_or_stopped_needs_a_look(desk):
    desk.decision("at the cap", "stop", turn=2, status="observed")
    desk.decision("take care", "notice", turn=3, status="observed")
    desk.turn(1, observed=True, would_deny={"budget": 1})
    desk.turn(2, observed=True)
    desk.turn(3, observed=True)

    assert rows(desk.ask("ledger", needs_look=True)) == [("s", 2), ("s", 1)]


def test_an_override_decides_what_is_in_force(desk):
    desk.configure('[[override]]\nhost = "ann"\nguards.enabled = false')

    ann, bob = (desk.ask("in_force", host=host, session="s") for host in ("ann", "bob"))
    assert (ann["gate"]["action"], ann["tightens"], ann["overridden"]) == ("off", [], ["guards.enabled"])
    assert (bob["gate"]["action"], bob["tightens"]) == ("warn", ["retry", "tool", "model"])


@pytest.mark.parametrize("session", ["s", None])
def test_pages_give_every_turn_once_even_when_times_tie_and_new_turns_arrive(desk, session):
    for turn in range(1, 10):
        desk.turn(turn, at=turn // 4)
    seen, before = [], None
    for late in (10, 11, 12):
        page = desk.ask("ledger", session=session, before=before, limit=3)
        seen, before = seen + rows(page), page["before"]
        desk.turn(late, at=late)
    assert (seen, before) == ([("s", turn) for turn in range(9, 0, -1)], None)


def test_days_follow_the_timezone_across_a_daylight_saving_change(desk):
    desk.configure('timezone = "America/New_York"')
    for turn, end in enumerate(["2026-11-01T03:59Z", "2026-11-01T04:00Z", "2026-11-02T04:59Z", "2026-11-02T05:00Z"]):
        desk.turn(turn, at(end))

    page = desk.ask("ledger")
    assert page["timezone"] == "America/New_York"
    assert [(day["day"], [turn["time"] for turn in day["turns"]]) for day in page["days"]] == [
        ("2026-11-02", ["00:00"]),
        ("2026-11-01", ["23:59", "00:00"]),
        ("2026-10-31", ["23:59"]),
    ]


def test_a_host_sees_only_its_own_records_and_notes(desk):
    desk.turn(1, host="ann")
    desk.decision("Ann's path", host="ann")
    desk.turn(1, session="other", host="bob")
    desk.ask("advise", host="ann", kind="tool", decision="accept", note="Ann's note", session="s", turn=1)

    card = desk.ask("card", host="bob", session="s", turn=1)
    assert (card["record"], card["decisions"]) == (None, [])
    assert [set(answer) for answer in desk.ask("in_force", host="bob")["advice"]] == [{"kind", "decision", "until"}]
    assert rows(desk.ask("ledger", host="bob")) == [("other", 1)]
    assert rows(desk.ask("ledger", host="bob", session="s")) == []
    assert rows(desk.ask("ledger", host="bob", root="s")) == []
    assert desk.ask("in_force", host="ann")["advice"][0]["note"] == "Ann's note"


def test_accepted_advice_sets_the_gate_in_force_until_it_is_undone(desk):
    desk.configure('[guards]\nstep_gate_mode = "fixed"\nstep_gate = 15')

    def after(decision):
        desk.ask("advise", kind="model", decision=decision)
        now = desk.ask("in_force")
        return now["gate"]["limit"], now["gate"]["action"], [answer["decision"] for answer in now["advice"]]

    assert after("accept") == (8, "deny", ["accept"])
    assert after("undo") == (15, "warn", [])
    assert after("reject") == (15, "warn", ["reject"])


@pytest.mark.parametrize(
    "args", [{"limit": 0}, {"limit": 101}, {"before": [1]}, {"session": "s" * 257}, {"until": "9999-12-31"}]
)
def test_bad_arguments_are_refused_by_name(desk, args):
    with pytest.raises(SidecarError, match=next(iter(args))):
        desk.ask("ledger", **args)


@pytest.mark.parametrize(
    ("query", "args"),
    [
        ("card", {"session": "s", "turn": 1}),
        ("ledger", {}),
        ("ledger", {"before": [80 * 6 * HOUR_MS, 0]}),
        ("ledger", {"session": "s"}),
        ("ledger", {"session": "s", "before": [80, 0]}),
        ("ledger", {"root": "s", "totals": True}),
        ("ledger", {"totals": True, "until": "1970-01-20"}),
        ("ledger", {"needs_look": True, "totals": True}),
    ],
)
@pytest.mark.sqlite_only
def test_sqlite_does_no_more_work_in_a_store_fifty_times_the_size(desk, monkeypatch, query, args):
    steps = []

    async def read(service, work):
        desk.store.db.set_progress_handler(lambda: steps.append(1), 10)
        try:
            return work(desk.store)
        finally:
            desk.store.db.set_progress_handler(None, 0)

    def steps_with(turns):
        with desk.store.transaction():
            for turn in range(turns):
                desk.turn(turn, at=turn * 6 * HOUR_MS, prompt=turn + 1, blocked=int(turn == 3))
        steps.clear()
        desk.ask(query, **args)
        return len(steps)

    monkeypatch.setattr(Store, "read", read)
    small = steps_with(100)
    assert 0 < steps_with(5000) <= small + 2
