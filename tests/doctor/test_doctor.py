import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.waiting import free_port

CHECKS = ["settings", "store", "broker", "daemon", "bridge", "dsh", "plugins", "round_trip"]


def troubles(sidecar, *flags, **options):
    """By check: the status, detail and remedy of each warning and failure."""
    done = sidecar.cli("doctor", "--json", *flags, check=False, **options)
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert not done.stderr
    assert done.returncode == any(finding["status"] == "fail" for finding in findings)
    assert all(bool(finding["remedy"]) == (finding["status"] in ("warn", "fail")) for finding in findings)
    return {f["check"]: f"{f['status']}: {f['detail']} {f['remedy']}" for f in findings if f["remedy"]}


def only(found, check):
    assert list(found) == [check]
    return found[check]


def test_a_healthy_path_passes_with_a_committed_frame_and_an_untouched_ledger(broker, guard):
    quick = guard.json("doctor", "--quick")
    assert [finding["check"] for finding in quick] == ["settings", "broker", "daemon"]
    assert not guard.sql("SELECT key FROM state WHERE key LIKE 'bridge/%'")

    assert [(finding["check"], finding["status"]) for finding in guard.json("doctor")] == [(c, "ok") for c in CHECKS]
    assert len(guard.sql("SELECT key FROM state WHERE key LIKE 'bridge/%'")) == 1
    assert guard.turns() == guard.decisions() == guard.sql("SELECT * FROM running") == []


def test_before_any_set_up_it_names_the_two_commands_to_run(sidecar):
    done = sidecar.cli("doctor", check=False, env={"COLUMNS": "300"})

    assert done.returncode == 1
    assert [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAIL")] == ["broker"]
    assert "`sidecar run`" in done.stdout
    assert "`sidecar setup`" in done.stdout
    assert not sidecar.paths.store.exists()
    assert not sidecar.dsh_home.exists()


def test_a_machine_with_only_a_daemon_passes_and_one_with_an_unguarded_harness_does_not(sidecar):
    bare = {"env": {"PATH": "/nonexistent"}}
    assert troubles(sidecar.start(), **bare) == {}

    (sidecar.user_home / ".codex").mkdir()
    assert troubles(sidecar, **bare)["bridge"].startswith("fail: the hooks are not in")

    sidecar.cli("install")
    assert "warn: Codex is here too" in troubles(sidecar, **bare)["bridge"]


def test_bad_settings_are_named_and_the_daemon_is_still_reached(guard):
    guard.configure('"max\\u001b[2Jfiles" = 3')

    found = troubles(guard)

    assert list(found) == ["settings", "daemon"]
    assert str(guard.paths.settings) in found["settings"]
    assert "last good settings" in found["daemon"]
    assert "\x1b" not in guard.cli("doctor", check=False).stdout


def test_a_wrong_password_a_missing_daemon_and_a_missing_broker_are_told_apart(mosquitto, sidecar):
    sidecar.start().stop()
    assert "no daemon answers" in only(troubles(sidecar, "--quick"), "daemon")
    wrong = troubles(sidecar, "--quick", env={"SIDECAR_BROKER_PASSWORD": "wrong"})
    assert "refused the login sidecar Give the right username" in only(wrong, "broker")
    mosquitto.kill()
    assert "Start the broker" in only(troubles(sidecar, "--quick"), "broker")


def test_a_password_file_that_is_missing_is_a_fault_of_the_settings(sidecar):
    sidecar.paths.settings.write_text(f'[broker]\nport = {free_port()}\npassword_file = "absent"')

    assert "absent: cannot read it" in only(troubles(sidecar, "--quick"), "settings")


def test_a_locked_store_fails_the_round_trip(guard):
    with closing(sqlite3.connect(guard.paths.store, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        assert "locked by another program" in only(troubles(guard), "round_trip")
        assert "locked by another program" in only(troubles(guard, "--quick"), "daemon")


def test_a_newer_or_damaged_store_is_reported_and_left_as_it_is(guard):
    guard.stop()
    store = guard.paths.store
    with closing(sqlite3.connect(store, timeout=30)) as db:  # or the write-ahead log may hide the pages that change
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    sound = store.read_bytes()
    newer = sound[:60] + (99).to_bytes(4) + sound[64:]
    damaged = sound[:8192] + b"\xff" * 4096 + sound[12288:]
    for content, cause in ((newer, "Upgrade dsh-sidecar"), (damaged, "restore a backup")):
        store.write_bytes(content)
        assert cause in troubles(guard)["store"]
        assert store.read_bytes() == content


def test_each_fault_of_the_bridge_is_found(guard):
    saved = shutil.copytree(guard.dsh_home, guard.dsh_home.with_name("saved"))
    row = (saved / "cordis.patch.yml").read_text()
    login = json.loads((saved / "sidecar/bridge.json").read_text())
    for name, content, cause in (
        ("sidecar/package.json", '{"version": "0.0.1"}', "version 0.0.1 differs"),
        ("sidecar/package.json", "{", "missing or damaged"),
        ("sidecar/bridge.json", "", "missing or damaged"),
        ("sidecar/bridge.json", json.dumps(login | {"password": "old"}), "not the one in the settings"),
        ("cordis.patch.yml", "[]", "not installed"),
        ("cordis.patch.yml", "- [", "not valid YAML"),
        ("cordis.patch.yml", f"{row}- {{id: dsh-sidecar, disabled: true}}", "cordis.patch.yml:2 Remove `disabled`"),
    ):
        (guard.dsh_home / name).write_text(content)
        assert cause in troubles(guard)["bridge"]
        shutil.copy(saved / name, guard.dsh_home / name)


def test_a_leftover_plugin_fails_with_the_command_that_removes_it(guard):
    profile = guard.dsh_home / "profiles/web"
    profile.mkdir(parents=True)
    (profile / "package.json").write_text('{"dsh": {"profile": {"bundles": ["dsh-turnkeeper"]}}}')

    assert "`dsh plugin --profile web remove dsh-turnkeeper`" in only(troubles(guard), "plugins")


@pytest.mark.parametrize(
    ("script", "verdict"),
    [("echo 0.1.1-rc.2", "fail: version 0.1.1-rc.2"), ("echo 0.10.0", "warn: version 0.10.0"), ("exit 1", "fail: `")],
)
def test_an_old_or_broken_dsh_fails_and_a_newer_one_warns(sidecar, tmp_path, script, verdict):
    (tmp_path / "dsh").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "dsh").chmod(0o755)

    assert troubles(sidecar, env={"PATH": str(tmp_path)})["dsh"].startswith(verdict)
