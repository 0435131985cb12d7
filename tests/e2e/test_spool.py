"""What the real dsh could not send reaches the ledger and the caps once, by itself."""

import json

from sidecar.demo.model import calls
from sidecar.demo.tools import read, write
from sidecar.host.link import spool_folder
from tests.faults.relay import Relay
from tests.support.sidecar import PATIENT
from tests.support.waiting import after, until

KILL_AT_STEP_11 = """export function apply(ctx) {
  ctx.on('session/event', (_, { type, data }) => {
    if (type === 'step/start' && data.step === 11) process.kill(process.pid, 9)
  })
}"""


def steps(count):
    return [calls(write(f"{n}.txt", "secret")) for n in range(count)]


def drained(sidecar):
    until(lambda: not any((sidecar.dsh_home / "sidecar/spool").iterdir()), "the spool to drain")
    return sidecar.turns()


def test_a_headless_run_that_outlives_the_daemon_is_charged_in_full_once_it_is_back(guard, dsh, model, tmp_path):
    guard.configure("[spend]\nmax_usd_per_day = 0.0003")
    script, report = steps(9), tmp_path / "report"
    script[2] = after(guard.kill, script[2])
    assert dsh.headless(model.script("scaffold", script), env={"SIDECAR_JOB_REPORT": str(report)}).returncode == 0
    [file] = (guard.dsh_home / "sidecar/spool").iterdir()
    assert "secret" not in file.read_text() and (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (
        0o600,
        0o700,
    )
    loaded, unanswered, *_ = report.read_text().splitlines()
    assert (loaded, unanswered.split(":")[0]) == ("loaded", "unanswered")

    [turn] = drained(guard.start())
    assert (turn["modelCalls"], turn["toolCalls"], turn["unchecked"]) == (10, 9, 7)
    assert (turn["reason"], turn["gap"], turn["incomplete"]) == ("completed", True, False)
    assert turn["tokens"]["total"] == 120 * len(model.served)
    assert "max_usd_per_day" in dsh.headless(model.script("more", steps(1))).stderr


def test_a_dsh_that_is_cut_off_once_and_later_killed_has_all_its_calls_recorded(guard, dsh, model):
    with Relay(guard.port) as relay:
        relay.stand_before(guard.dsh_home / "sidecar")

        def cut():
            before = relay.lines.copy()
            relay.cut()
            until(lambda: relay.lines - before, "the bridge's return")

        script = steps(11)
        script[0] = after(cut, script[0])
        assert dsh.headless(model.script("scaffold", script), [dsh.plugin("kill", KILL_AT_STEP_11)]).returncode
        [turn] = drained(guard)
    assert (turn["modelCalls"], turn["reason"], turn["incomplete"]) == (10, "interrupted", True)


def test_a_pause_does_not_outlive_itself_and_a_spool_that_cannot_be_written_is_told(guard, dsh, model):
    guard.configure(PATIENT + 'on_failure = "deny"')
    guard.cli("pause")
    dsh.headless(model.script("paused", [calls(write("paused.txt"))]))
    guard.cli("resume")
    guard.stop()
    folder = guard.dsh_home / "sidecar"
    saved = json.loads((folder / "settings.json").read_text())
    (folder / "settings.json").write_text(json.dumps(saved | {"deadline_ms": 100}))
    assert spool_folder.waiting(folder / "spool") == (0, 0)
    (folder / "spool").rename(folder / "elsewhere")
    (folder / "spool").touch()
    done = dsh.headless(model.script("unguarded", [calls(write("unguarded.txt"), read("paused.txt"))]))

    assert [file.name for file in dsh.workspace.iterdir()] == ["paused.txt"]
    assert (done.returncode, done.stdout.strip()) == (0, "done")
    assert done.stderr.count("dsh-sidecar cannot spool: cannot write to") == 1
    assert done.stderr.count("dsh-sidecar lost events") == 1
