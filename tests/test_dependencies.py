"""Puts each dependency to work. `make lowest` runs this against an install of the lowest declared versions."""

import os
import sys
import tomllib
from urllib.request import ProxyHandler, build_opener

import pytest

from sidecar.demo import tools
from tests.daemon.peer import Peer, call, event, opening, verdicts
from tests.replay.logs import Log
from tests.support.sidecar import Sidecar
from tests.support.waiting import free_port

COMMAND = os.environ.get("COMMAND_UNDER_TEST")


@pytest.fixture
def sidecar(tmp_path):
    with Sidecar(tmp_path, command=(COMMAND,) if COMMAND else (sys.executable, "-m", "sidecar")) as instance:
        instance.env |= {"TZ": "Asia/Shanghai", "PYTHONTZPATH": ""}  # tzlocal names the zone, and only tzdata has it
        yield instance


def test_the_daemon_judges_prices_and_reports_a_turn(sidecar, tmp_path):
    port = free_port()
    sidecar.configure(f"[metrics]\nenabled = true\nport = {port}")
    sidecar.cli("install")
    with Peer(sidecar.start().login()) as peer:
        writes = [call("bash", {"command": f"echo x > f{n}"}) for n in range(13)]
        assert verdicts(peer.send(*opening(), *writes)) == ["allow"] * 12 + ["deny"]
        usage = event("model_done", provider="openai", model="gpt-4o", input=1_000_000)
        peer.send(usage, event("turn_end", reason="completed"))

    assert [turn["costUsd"] for turn in sidecar.json("turns")] == [2.5]
    assert "$2.50" in sidecar.cli("turns").stdout
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as response:
        assert "sidecar_questions_total 13.0" in response.read().decode()
    assert "daemon" in sidecar.cli("doctor", "--quick").stdout.lower()
    sidecar.cli("report", "--html", tmp_path / "report.html")
    assert "$2.50" in (tmp_path / "report.html").read_text()
    assert sidecar.stop() == 0


def test_the_settings_are_found_and_printed(sidecar, tmp_path):
    printed = sidecar.cli("config").stdout
    assert "Days follow Asia/Shanghai" in printed
    assert tomllib.loads(printed)["broker"]["port"] == sidecar.port

    del sidecar.env["SIDECAR_HOME"]
    home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    assert sidecar.cli("config", "--path", env=home).stdout.startswith(str(tmp_path))


def test_installing_keeps_the_patches_that_were_there(sidecar):
    sidecar.cli("install")
    [patch] = sidecar.dsh_home.glob("*.yml")
    sidecar.cli("uninstall")
    own = "# mine\n- id: other\n  disabled: true\n"
    patch.write_text(own)

    sidecar.cli("install")
    assert own in patch.read_text() != own
    sidecar.cli("uninstall")
    assert patch.read_text() == own


def test_a_compressed_log_is_replayed(sidecar, tmp_path):
    Log().prompt().step(*(tools.write(f"f{n}") for n in range(13))).end().save(tmp_path / "logs", compressed=True)
    assert "budget" in sidecar.cli("replay", tmp_path / "logs").stdout
