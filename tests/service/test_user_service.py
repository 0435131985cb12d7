import os
import plistlib
import shlex

import psutil
import pytest

from tests.service.desktop import AWKWARD, FILES, Desktop
from tests.support.waiting import listening, until

TARGET = f"gui/{os.getuid()}/dsh-sidecar"


@pytest.fixture
def desktop(tmp_path, request):
    with Desktop(tmp_path, getattr(request, "param", "systemctl")) as instance:
        yield instance


@pytest.mark.parametrize("desktop", FILES, indirect=True)
def test_the_service_runs_this_shells_daemon_until_it_is_uninstalled(desktop):
    (desktop.user / "policies").mkdir()
    (desktop.user / "policies/__init__.py").write_text("raise SystemExit('imported from the home folder')")
    named = desktop.user / f"{AWKWARD}.toml"
    named.write_text(f'mode = "observe"\n{desktop.paths.settings.read_text()}')
    absent = desktop.cli("service", "status", check=False)
    assert absent.returncode == 1
    assert "not installed; `sidecar service install`" in absent.stdout

    assert "and is guarding" in desktop.cli("service", "install").stdout
    assert desktop.paths.store.exists()
    unit = "dsh-sidecar.service"
    assert desktop.changes() == {
        "systemctl": ["--user daemon-reload", f"--user enable {unit}", f"--user restart {unit}"],
        "launchctl": [f"bootout {TARGET}", f"enable {TARGET}", f"bootstrap gui/{os.getuid()} {desktop.file}"],
    }[desktop.program]  # fmt: skip

    assert "and is observing" in desktop.cli("service", "install", "--config", named).stdout
    desktop.cli("pause")
    status = desktop.cli("service", "status").stdout
    assert "service  running" in status
    assert "paused until `sidecar resume`" in status

    desktop.cli("service", "uninstall")
    until(lambda: not listening(desktop.port))
    assert not desktop.file.exists()
    assert desktop.paths.store.exists()
    assert "not installed" in desktop.cli("service", "uninstall").stdout


@pytest.mark.parametrize("desktop", FILES, indirect=True)
def test_the_service_has_this_shells_proxy_ca_and_path_and_nothing_else(desktop):
    same = {"https_proxy": "http://me:p%40ss@127.0.0.1:9", "NO_PROXY": "localhost", "CODEX_HOME": "/my/codex"}
    path = f"{desktop.stand_in.parent}:/my/git/bin"
    shell = same | {"PATH": f"{path}:.:node_modules/.bin", "REQUESTS_CA_BUNDLE": "ca.pem", "API_KEY": "private"}

    printed = desktop.cli("service", "install", env=shell, cwd=desktop.user).stdout

    daemon = psutil.Process(int((desktop.user / "pid").read_text())).environ()
    assert daemon.items() >= (same | {"PATH": path, "REQUESTS_CA_BUNDLE": str(desktop.user / "ca.pem")}).items()
    assert "API_KEY" not in daemon
    assert "https_proxy" in printed and "p%40ss" not in printed
    assert desktop.file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("desktop", ["launchctl"], indirect=True)
def test_a_refusal_is_reported_with_the_way_to_the_log(desktop):
    failed = desktop.cli("service", "install", env={"REFUSE": "bootstrap"}, check=False)

    log = plistlib.loads(desktop.file.read_bytes())["StandardErrorPath"]
    assert failed.returncode == 1
    assert "failed: Failed to connect to bus" in failed.stderr
    assert shlex.split(failed.stderr.partition("log: ")[2]) == ["tail", log]
    status = desktop.cli("service", "status", check=False)
    assert (status.returncode, status.stdout.split(" (")[0]) == (1, "service  not running")


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"REFUSE": "show"}, "no systemd user session"),
        ({"PATH": "/nonexistent"}, "neither systemctl nor launchctl"),
        ({"SIDECAR_BROKER_PASSWORD": "secret"}, "use [broker] password_file"),
        ({"SIDECAR_STORE_PASSWORD": "secret"}, "use [store] password_file"),
        ({"XDG_DATA_HOME": "/a\nExecStartPre=/bin/false"}, "control character"),
        ({"SIDECAR_BROKER_URL": "http://127.0.0.1"}, "mqtt://HOST:PORT"),
    ],
)
def test_a_service_that_could_not_work_is_not_installed(desktop, env, cause):
    failed = desktop.cli("service", "install", env=env, check=False)

    assert failed.returncode == 1
    assert cause in failed.stderr
    assert not desktop.file.exists()


def test_a_daemon_started_by_hand_has_to_be_stopped_first(desktop):
    failed = desktop.start().cli("service", "install", check=False)

    assert "already answers" in failed.stderr
    assert not desktop.file.exists()
