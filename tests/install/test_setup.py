"""`sidecar setup` and `uninstall --purge`, on a machine whose harnesses are only their folders."""

import os
import pty
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from sidecar.cli import main
from sidecar.days import now_ms
from sidecar.demo import tools
from sidecar.replay.fit import limits_for
from sidecar.replay.usage import Limits, Needs
from sidecar.settings import load
from tests.replay.logs import Log
from tests.service.desktop import Desktop
from tests.support.receiver import Receiver
from tests.support.repository import make_files

MIB = 1 << 20


@pytest.fixture
def desktop():
    with tempfile.TemporaryDirectory(prefix="sidecar-") as name, Desktop(Path(name), "systemctl", "me") as instance:
        instance.env["COLUMNS"] = "300"
        instance.dsh_home.mkdir()
        yield instance


def budget_of(desktop):
    table = load(desktop.paths).tables["budget"]
    return table.max_files, table.max_mutations, table.max_bytes, table.action


@pytest.mark.parametrize(
    ("finished", "cut_short", "prompts", "limits"),
    [
        ({}, {}, 0, (100, 400, 4 * MIB)),
        ({(3, 5, 100): 50}, {}, 80, (100, 400, 4 * MIB)),
        ({(3, 5, 100): 50}, {(131, 131, 5 * MIB + 1): 1}, 999, (140, 400, 6 * MIB)),
        ({(120, 500, 9): 9, (5000, 9000, 9): 1}, {}, 1000, (120, 500, 4 * MIB)),
        ({(5000, 9000, 9): 1}, {}, 1000, (100, 400, 4 * MIB)),
        ({(1, 1, 1): 9, (900, 1, 1): 1, (1, 900, 1): 1}, {}, 1999, (900, 900, 4 * MIB)),
    ],
)
def test_the_limits_pass_999_of_1000_prompts_and_are_at_least_the_floors(finished, cut_short, prompts, limits):
    counts = (Counter({Limits(*need): turns for need, turns in each.items()}) for each in (finished, cut_short))
    assert limits_for(Needs(*counts, prompts)) == limits


def test_setup_fits_the_budget_to_the_history_and_keeps_what_the_person_has_set(desktop):
    log = Log(at=now_ms() - 3_600_000).prompt().step(*(tools.write(f"/repo/{n}.py") for n in range(123))).end()
    log.prompt().reply().end().save(desktop.dsh_home / "sessions")
    desktop.configure("# mine\n[budget]\nmax_mutations = 7")

    printed = desktop.cli("setup", "--yes", "--no-service").stdout

    assert budget_of(desktop) == (130, 7, 4 * MIB, "ask")
    assert "Measured 2 past prompts" in printed and "dsh: 2 turns added" in printed
    assert "Start it with `sidecar run`" in printed
    assert printed.partition("Your last 30 days")[2].splitlines()[2].split()[:2] == ["dsh", "2"]
    assert not desktop.file.exists()
    desktop.cli("config", "set", "budget.action", "deny")
    written = desktop.paths.settings.read_text()
    assert "0 turns added" in desktop.cli("setup", "--yes", env={"REFUSE": "show"}).stdout
    assert desktop.paths.settings.read_text() == written and written.startswith("# mine")


@pytest.mark.parametrize(("answer", "told"), [("n\n", "nothing was changed"), ("", "add --yes"), ("\xff\n", "nothing")])
def test_setup_changes_nothing_without_a_yes(desktop, answer, told):
    written = desktop.paths.settings.read_bytes()

    refused = desktop.cli("setup", input=answer, check=False)

    assert (refused.returncode, told in refused.stderr) == (1, True)
    assert desktop.paths.settings.read_bytes() == written
    assert not (desktop.file.exists() or desktop.paths.store.exists() or any(desktop.dsh_home.iterdir()))


def test_at_a_terminal_setup_offers_a_day_cap_and_alerts_until_the_answer_is_usable(desktop):
    keyboard, terminal = pty.openpty()
    with Receiver() as receiver:
        os.write(keyboard, f"\nten\n$7.50\nmy-topic\n{receiver.url}\n".encode())
        printed = desktop.cli("setup", "--no-service", stdin=terminal).stdout
    os.close(keyboard), os.close(terminal)

    tables = load(desktop.paths).tables
    assert (tables["spend"].max_usd_per_day, tables["spend"].at_cap) == (7.5, "wait")
    assert tables["notify"].urls == (receiver.url,)
    assert "'ten' is not an amount" in printed and "Sent a test alert" in printed
    assert budget_of(desktop) == (100, 400, 4 * MIB, "ask")


def test_a_harness_that_cannot_be_guarded_fails_setup_and_the_rest_is_done(desktop):
    (desktop.user_home / ".codex").mkdir()
    (desktop.user_home / ".codex/hooks.json").write_text("{,}")

    done = desktop.cli("setup", "--yes", check=False)

    assert done.returncode == 1
    assert "hooks.json: it is not JSON" in done.stdout and "Not done: see Codex above" in done.stdout
    assert "ok    round_trip" in done.stdout


def test_purge_asks_first_and_deletes_only_the_sidecars_own_files_and_every_hook(desktop):
    other_home = desktop.user / "other-dsh"
    desktop.cli("install", env={"DSH_HOME": str(other_home)})
    make_files(desktop.home, "notes.txt", "sessions/log.jsonl", "checkpoints/model.pt")
    assert "left running" in desktop.start().cli("setup", "--yes").stdout
    assert "stop it first" in desktop.cli("uninstall", "--purge", "--yes", check=False).stderr
    desktop.stop()

    assert desktop.cli("uninstall", "--all", "--purge", input="\n", check=False).returncode == 1
    assert desktop.paths.store.exists() and any(desktop.dsh_home.iterdir())

    desktop.cli("uninstall", "--purge", "--yes")
    left = {file.name for file in desktop.home.rglob("*") if file.is_file()}
    assert left == {"notes.txt", "log.jsonl", "model.pt", "sidecar.toml"}
    assert not any(desktop.dsh_home.iterdir()) and not any(other_home.iterdir())


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"cordis.patch.yml": "[]\n", "config.toml": "", "hooks.json": "{\n}\n"},
        {"cordis.patch.yml": "# é\r\n[]", "config.toml": "a = 1", "hooks.json": '{"hooks": {"Stop": []}}'},
        {"cordis.patch.yml": "[]", "config.toml": "\ufeff# c\r\n\r\n", "hooks.json": '{"hooks":{}}'},
    ],
)
def test_uninstall_leaves_even_an_empty_settings_file_as_it_was(files, tmp_path, monkeypatch):
    home = tmp_path / "both"
    home.mkdir()
    with tempfile.TemporaryDirectory(prefix="sidecar-") as data:
        for name, value in {"DSH_HOME": home, "CODEX_HOME": home, "SIDECAR_HOME": data, "PATH": "/nonexistent"}.items():
            monkeypatch.setenv(name, str(value))
        for name, text in files.items():
            (home / name).write_bytes(text.encode())
        for harness in ("dsh", "codex") * 2:
            assert main(["install", "--harness", harness, "--trust"]) == 0

        assert main(["uninstall", "--all"]) == 0

    assert {file.name: file.read_bytes().decode() for file in home.iterdir()} == files


def test_on_a_host_that_has_joined_setup_keeps_the_team_and_writes_no_settings(desktop, sidecar):
    login = sidecar.start().login()
    desktop.paths.settings.unlink()
    desktop.cli("install", "--url", login.url, "--password-file", "-", input=login.password)

    printed = desktop.cli("setup", "--yes").stdout

    desktop.cli("uninstall", "--all")
    assert f"Stay with the team at {login.url}" in printed and "Its gateway runs now" in printed
    assert "ok    round_trip" in printed
    assert not (desktop.paths.settings.exists() or desktop.paths.store.exists())


def test_a_broken_file_of_a_harness_that_was_never_guarded_does_not_stop_an_uninstall(tmp_path, monkeypatch, capsys):
    for name in ("DSH_HOME", "CODEX_HOME", "SIDECAR_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PATH", "/nonexistent")
    for name in ("hooks.json", "cordis.patch.yml"):
        (tmp_path / name).write_text("{,}")
    (tmp_path / "sidecar.db").touch()

    assert main(["uninstall", "--purge", "--yes"]) == 0

    assert "Codex was not guarded" in capsys.readouterr().out
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "hooks.json": "{,}",
        "cordis.patch.yml": "{,}",
    }
