"""No settings file, and no reader of the log, can end the daemon or disarm it."""

import asyncio
import json
import os
import subprocess
from types import SimpleNamespace

from sidecar.daemon import reload
from tests.daemon.peer import Peer, opening, verdicts, write
from tests.support.waiting import until

PLUGIN = """
from msgspec import Struct
from policies.policy import Policy, Table

class Settings(Table, frozen=True):
    level: int = 1

POLICY = Policy("fussy", lambda _, state, event: (state, ()), Settings, Struct, lambda table: {1: ()}[table.level])
"""


def admitted(peer, session):
    calls = [write(f"{n}.txt", session=session) for n in range(4)]
    return verdicts(peer.send(*opening(session=session), *calls)).count("allow")


def test_whatever_becomes_of_the_file_the_last_good_settings_stay(sidecar, tmp_path):
    (tmp_path / "fussy.py").write_text(PLUGIN)
    (tmp_path / "fussy-1.dist-info").mkdir()
    (tmp_path / "fussy-1.dist-info/METADATA").write_text("Name: fussy\nVersion: 1\n")
    (tmp_path / "fussy-1.dist-info/entry_points.txt").write_text("[dsh_sidecar.policies]\nfussy = fussy:POLICY\n")
    sidecar.configure("budget.max_files = 2")
    file, new = sidecar.paths.settings, sidecar.home / "new"
    login = sidecar.start(env={"PYTHONPATH": str(tmp_path)}).login()
    override = '[[override]]\nhost = "a"\n'
    faults = [
        ("nested too deeply", lambda: new.write_text(f"[tools.a{'.variants.a' * 400}]")),
        ("nested too deeply", lambda: new.write_text(f"tools.a = {'{variants = {a = ' * 100}{{}}{'}}' * 100}")),
        ("fails on this [fussy]", lambda: new.write_text('plugins = ["fussy"]\nfussy.level = 2')),
        ("override 1", lambda: new.write_text(f'plugins = ["fussy"]\n{override}fussy.level = 2')),
        ("1 MiB", lambda: new.write_text("#" * (2 << 20))),
        ("which does not exist", lambda: new.symlink_to("absent")),
        ("a pipe", lambda: os.mkfifo(new)),
    ]
    with Peer(login) as peer:
        for number, (cause, make) in enumerate(faults):
            make()
            new.replace(file)
            assert cause in until(lambda n=number: sidecar.logged("settings_refused")[n:])[0]["cause"]
            assert admitted(peer, f"s{number}") == 2
    assert not sidecar.logged("settings_reloaded")


def test_a_link_that_is_remade_and_later_saved_slowly_never_brings_back_the_defaults(sidecar, monkeypatch):
    file, target, clock, readings = sidecar.paths.settings, sidecar.home / "target", [0.0], []
    file.rename(target)
    file.symlink_to(target)
    monkeypatch.setattr(reload, "monotonic", lambda: clock[0])
    reloader = reload.Reloader(SimpleNamespace(paths=sidecar.paths, reload_due=False), reload.stamp_of(file))
    monkeypatch.setattr(reloader, "reload", lambda: asyncio.sleep(0, readings.append(file.read_text())))
    monkeypatch.setattr(reloader, "_turns_out_an_agents", lambda: asyncio.sleep(0, False))

    steps = [file.unlink, lambda: file.symlink_to(target), lambda: file.write_text(""), lambda: file.write_text("#")]
    for step, seconds in zip(steps, (0.3, 60, 0.3, 0), strict=True):
        step()
        asyncio.run(reloader.check())
        clock[0] += seconds
        asyncio.run(reloader.check())

    assert set(readings) == {"#"}


def test_with_nobody_reading_its_output_the_daemon_guards_counts_lost_lines_and_stops(sidecar):
    sidecar.configure("budget.max_files = 2")
    with subprocess.Popen([*sidecar.command, "run"], env=sidecar.env, stdout=subprocess.PIPE) as sidecar.process:
        try:
            until(lambda: json.loads(sidecar.process.stdout.readline())["event"] == "ready")
            with Peer(sidecar.login()) as peer:
                for number in range(15):
                    calls = [write(f"{n}.txt", session=f"s{number}") for n in range(100)]
                    assert verdicts(peer.send(*opening(session=f"s{number}"), *calls)).count("deny") == 98
            findings = [json.loads(line) for line in sidecar.cli("doctor", "--quick", "--json").stdout.splitlines()]
            assert sidecar.stop() == 0
            assert ["could not be written" in each["detail"] for each in findings if each["check"] == "log"] == [True]
        finally:
            sidecar.kill()
