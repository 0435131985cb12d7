"""The harnesses behind the gateway, on a machine whose clock is set, whose disk fills and whose files are cleaned."""

import shutil

import pytest

from sidecar.harnesses import HARNESSES, TRAITS
from sidecar.host.gateway.hook_folder import gateway_answers
from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.model import Step
from tests.harnesses.test_outages import charged
from tests.support.machine import Clock, small_disk
from tests.support.sidecar import PATIENT
from tests.support.waiting import until

HOOKED = [name for name, make in HARNESSES.items() if make().through_gateway]


@pytest.fixture(params=HOOKED)
def hooked(request, sidecar):
    with DRIVERS[request.param](sidecar) as program:
        yield program


@pytest.fixture
def disk(sidecar):
    """The sidecar's own folder is on it, and the harness's is not. Name it before `hooked`."""
    with small_disk(sidecar.home) as mounted:
        yield mounted


@pytest.mark.parametrize(
    "hooked", [name for name in HOOKED if "earlier_clock" not in TRAITS[name].lacks], indirect=True
)
def test_a_session_that_is_resumed_after_the_clock_was_put_back_is_guarded_and_charged(hooked, folder):
    clock = Clock(folder)
    hooked.env |= clock.env
    hooked.sidecar.env |= clock.env
    sidecar = guard(hooked, f"[spend]\nmax_usd_per_session = 0.25\n{PRICES}")
    hooked.run([Step("done")])
    (first,) = sidecar.turns(1)
    clock.shift(-600)

    run = hooked.run(hooked.writes(9), *hooked.resume(first["session"]))

    assert "spend cap reached" in run.stdout + run.stderr and "not guarding" not in run.stderr
    assert 3 <= len(hooked.model.requests) <= 3 + hooked.late_steps
    second = max(sidecar.turns(2), key=lambda turn: turn["turn"])
    assert (second["turn"], second["reason"], second["incomplete"]) == (2, "stopped", False)
    assert second["startedAt"] < first["startedAt"]
    recorded, used = tokens(sidecar.turns()), served(hooked.model)
    was_cut_short = hooked.late_steps and second["estimated"]  # the stop may come during its late request
    assert recorded == used or (was_cut_short and recorded.total() - used.total() in (0, 120))


def test_a_deleted_socket_comes_back_and_an_outage_is_charged_though_its_folder_was_deleted(hooked):
    sidecar = guard(hooked)
    gateway = sidecar.home / "gateway"
    for name in ("socket", "lock"):
        (gateway / name).unlink()
    for name in ("missed", "sessions"):
        shutil.rmtree(gateway / hooked.name / name)
    until(lambda: gateway_answers(gateway), "the socket")
    steps = hooked.writes(4)
    steps[2].before = sidecar.kill

    run = hooked.run([*steps, Step("done")])

    assert "lost events" not in run.stderr and "cannot spool" not in run.stderr
    turn = charged(sidecar.start(), hooked)
    assert (turn["toolCalls"], turn["unchecked"], turn["incomplete"]) == (4, 2, False)


def test_in_a_pause_calls_run_with_the_daemon_away_though_on_failure_is_deny(hooked):
    sidecar = guard(hooked, bridge=f'{PATIENT}on_failure = "deny"')
    sidecar.ask("pause")
    until((sidecar.home / "gateway" / hooked.name / "pause.json").exists, "the pause")
    sidecar.kill()

    assert "Tool calls run unchecked" in hooked.run([*hooked.writes(1), Step("done")]).stderr
    assert hooked.files() == ["0.txt"]

    sidecar.start().ask("resume")
    until(lambda: not (sidecar.home / "gateway" / hooked.name / "pause.json").exists(), "the pause's end")
    sidecar.kill()

    assert "Tool calls are denied" in hooked.run([*hooked.writes(1, "later"), Step("done")]).stderr
    assert hooked.files() == ["0.txt"]


def test_with_the_disk_full_and_the_daemon_up_the_person_is_told_and_nothing_is_lost(disk, hooked):
    sidecar = guard(hooked)
    steps = hooked.writes(9)
    steps[3].before = disk.fill

    run = hooked.run([*steps, Step("done")])
    disk.free()

    assert len(hooked.files()) == 9
    assert "the gateway cannot spool" in run.stderr and "No space left on device" in run.stderr
    until(lambda: tokens(sidecar.turns()) == served(hooked.model), "the usage")
    (turn,) = until(lambda: [turn for turn in sidecar.turns() if turn["reason"] == "completed"], "the turn's end")
    assert (turn["toolCalls"], turn["gap"], turn["incomplete"]) == (9, True, False)


def test_with_the_disk_full_and_the_daemon_away_a_record_is_whole_or_says_that_it_is_short(disk, hooked):
    hooked.sidecar.configure(PATIENT)
    hooked.install()
    disk.fill()
    steps = hooked.writes(9)
    steps[6].before = lambda: (disk.free(), hooked.sidecar.start())

    run = hooked.run([*steps, Step("done")])

    assert "it cannot add to" in run.stderr
    (turn,) = until(lambda: [t for t in hooked.sidecar.turns() if t["reason"] == "completed"], "the turn's end")
    assert tokens([turn]) == served(hooked.model)
    assert turn["gap"] and (turn["toolCalls"] == 9 or turn["incomplete"])
