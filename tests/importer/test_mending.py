"""Logs beside live records: short records are mended, and the caps count each request once."""

import asyncio
from contextlib import closing
from decimal import Decimal

import pytest

from sidecar.daemon.shared_facts import SharedFacts
from sidecar.days import now_ms
from sidecar.protocol import wire
from sidecar.reports.caps import cap_uses
from sidecar.store.history import Selection
from tests.replay.claude_logs import MODEL, ClaudeLog
from tests.support.rig import Rig

PRICES = f'[prices.models."{MODEL}"]\ninput = 10000\noutput = 0\n[prices.models.small]\ninput = 10000\noutput = 0\n'
"""Each step of 100 tokens costs $1."""
CAPS = ("session", "project_day", "host_day", "host_month", "day", "month")
LIST = ("Bash", {"command": "ls"})


class Machine:
    """A Claude Code log, and an engine on the store that `import --logs` writes to."""

    def __init__(self, rig, home, run_import):
        self.rig, self.home, self._import = rig, home, run_import
        self.log = ClaudeLog(at=now_ms() // 86_400_000 * 86_400_000)
        self._facts = SharedFacts(rig.engine, asyncio.Lock())

    def logged_turn(self, steps):
        """Writes a turn of 1,200 ms a step, and sets the engine's clock to its start."""
        self.rig.now = self.log.prompt().now
        for _ in range(steps - 1):
            self.log.step(LIST)
        self.log.reply().save(self.home)

    def session(self):
        return self.rig.session(self.log.session, harness="claude-code")

    def report(self, session, steps):
        for _ in range(steps):
            self.rig.now += 1200
            session.send(wire.ModelDone, model=MODEL, ms=900, input=100, output=20)
        return session

    def import_logs(self):
        said = self._import("--logs")
        self.refresh()
        return said

    def refresh(self):
        self.rig.run(self._facts.refresh())

    def spent(self):
        """Returns what `sidecar report` shows against every cap, which must be one figure."""
        uses = cap_uses(self.rig.store, self.rig.settings, Selection(), self.rig.now)
        (spent,) = {use.spent_usd for use in uses if use.period}
        return spent


@pytest.fixture
def machine(sidecar, run_import, tmp_path):
    settings = "[spend]\n" + "".join(f"max_usd_per_{cap} = 10\n" for cap in CAPS) + PRICES
    sidecar.configure(settings)
    with closing(Rig(sidecar.paths.store, settings)) as rig:
        yield Machine(rig, tmp_path / "user-home/.claude", run_import)


def steps_until_stopped(session):
    return next(n for n in range(99) if session.step(ms=10, model=MODEL, input=100).command == "stop")


@pytest.mark.parametrize("cap", CAPS)
def test_each_cap_counts_what_was_spent_before_the_sidecar_came(machine, cap):
    machine.rig.configure(f"[spend]\nmax_usd_per_{cap} = 10\n{PRICES}")
    machine.logged_turn(8)
    machine.import_logs()
    machine.import_logs()
    machine.rig.now += 60_000
    assert steps_until_stopped(machine.session()) == 2


def test_another_day_project_or_session_has_its_own_cap(machine):
    machine.rig.configure(f"[spend]\nmax_usd_per_project_day = 10\nmax_usd_per_session = 10\n{PRICES}")
    machine.logged_turn(8)
    machine.import_logs()
    assert steps_until_stopped(machine.rig.session("elsewhere", workspace="/other")) == 10
    machine.rig.now += 86_400_000
    assert steps_until_stopped(machine.rig.session("tomorrow")) == 10


@pytest.mark.parametrize("reported_first", [0, 3, 8])
def test_a_turn_that_is_both_logged_and_reported_counts_once(machine, reported_first):
    machine.logged_turn(8)
    session = machine.report(machine.session(), reported_first) if reported_first else None
    machine.import_logs()
    machine.report(session or machine.session(), 8 - reported_first).rig.now += 10

    assert machine.spent() == 8
    assert steps_until_stopped(machine.rig.session("next")) == 2
    assert [text for _, text, _ in machine.rig.decisions("alert") if "$16" in text] == []


@pytest.mark.parametrize("marked", [True, False], ids=["marked as short", "not marked"])
@pytest.mark.parametrize("log_first", [True, False], ids=["log first", "record first"])
def test_a_short_record_is_mended_and_the_caps_count_the_difference(machine, marked, log_first):
    machine.logged_turn(8)
    if log_first:
        machine.import_logs()
    session = machine.report(machine.session(), 3)
    machine.rig.now = machine.log.now
    if marked:
        session.send(wire.Gap, lost=1)
    session.end()

    assert "1 mended" in machine.import_logs()

    (turn,) = machine.rig.turns()
    assert (turn.tokens.total, turn.model_calls, turn.tool_calls) == (960, 8, 7)
    assert (turn.cost_usd, turn.mended_usd, turn.incomplete, turn.from_log) == (8, 5, False, False)
    assert "1 unchanged" in machine.import_logs() and machine.spent() == 8
    assert steps_until_stopped(machine.rig.session("next")) == 2


def test_an_interrupted_record_gets_its_ending_and_stays_mended_when_a_late_request_is_added(machine):
    machine.logged_turn(8)
    session = machine.report(machine.session(), 3)
    machine.rig.send(gone=["sidecar/bridge"])
    machine.import_logs()
    assert [(t.cost_usd, t.reason, t.at) for t in machine.rig.turns()] == [(8, "completed", machine.log.now)]

    session.send(wire.Gap, lost=1)
    session.end().send(wire.ModelDone, model="small", purpose="title", ms=1, input=50)
    machine.import_logs()

    (turn,) = machine.rig.turns()
    assert turn.cost_usd == machine.spent() == Decimal("8.5")
    assert turn.incomplete, "a request that no log shows may have been lost too"


def test_a_record_that_only_seemed_short_loses_its_mark_and_keeps_what_the_log_lacks(machine):
    machine.logged_turn(2)
    session = machine.report(machine.session(), 2)
    session.send(wire.ModelDone, model=MODEL, purpose="compaction", ms=1, input=100)
    session.send(wire.Gap, lost=1)
    session.end()
    machine.import_logs()
    assert [(turn.cost_usd, turn.incomplete) for turn in machine.rig.turns()] == [(3, False)]
    assert machine.spent() == 3


def test_one_logged_turn_that_ran_as_two_adds_nothing(machine):
    machine.logged_turn(4)
    session = machine.report(machine.session(), 3).end()
    machine.report(session.begin(), 1)
    machine.import_logs()
    session.end()
    machine.log.save(machine.home)
    machine.import_logs()
    assert [turn.cost_usd for turn in machine.rig.turns()] == [3, 1] and machine.spent() == 4
