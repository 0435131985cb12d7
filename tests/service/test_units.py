import os
import plistlib
import re
import shlex
import subprocess

import pytest

from sidecar.os_service.manager import Launch, Systemd
from tests.support.dsh import ROOT
from tests.support.waiting import program

# From systemd.exec(5): these rest on seccomp or prctl alone.
UNPRIVILEGED = {
    *("NoNewPrivileges", "LockPersonality", "RestrictAddressFamilies", "RestrictNamespaces", "RestrictRealtime"),
    *("RestrictSUIDSGID", "SystemCallArchitectures", "SystemCallFilter", "SystemCallErrorNumber", "UMask"),
}


def verify(unit, scope, folder, **env):
    command = [program("systemd-analyze"), f"--{scope}", "verify", unit]
    env = os.environ | {"XDG_RUNTIME_DIR": str(folder), "HOME": str(folder)} | env
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def service_section(scope):
    text = (ROOT / f"systemd/{scope}/dsh-sidecar.service").read_text()
    return dict(re.findall(r"(?m)^(\w+)=(.*)", text.partition("[Service]")[2].partition("[Install]")[0]))


@pytest.mark.parametrize("scope", ["user", "system"])
def test_systemd_accepts_the_unit_without_a_warning(scope, tmp_path):
    assert "dsh-sidecar" not in verify(ROOT / f"systemd/{scope}/dsh-sidecar.service", scope, tmp_path)


def test_the_user_unit_asks_for_nothing_that_needs_a_privilege():
    supervision = ("Type", "Exec", "Restart", "Watchdog", "Timeout", "Syslog")
    assert {key for key in service_section("user") if not key.startswith(supervision)} == UNPRIVILEGED


def test_systemd_reads_awkward_paths_back_as_they_were(tmp_path):
    awkward = '/o\'brien ; 100%h $HOME ${X} "q" \\n 中文'
    unit = tmp_path / "dsh-sidecar.service"
    unit.write_bytes(Systemd().render(Launch([f"{awkward}/python", "run"], {"SIDECAR_HOME": awkward})))

    dump = verify(unit, "user", tmp_path, SYSTEMD_LOG_LEVEL="debug")

    assert f"Environment: SIDECAR_HOME={awkward}\n" in dump
    # The dump quotes for a shell, and shows `$$`, which becomes `$` only as the command starts.
    words = shlex.split(re.search(r"Command Line: (.* run)\n", dump)[1].replace("\\$", "$"))
    assert words[-2:] == [f"{awkward}/python".replace("$", "$$"), "run"]


def test_the_plist_starts_the_daemon_at_login_and_keeps_it_alive(tmp_path):
    job = plistlib.loads((ROOT / "systemd/dsh-sidecar.plist").read_bytes())
    home = tmp_path / "a home"
    for folder in (".local/bin", "Library/Logs"):
        (home / folder).mkdir(parents=True)
    (home / ".local/bin/sidecar").symlink_to(program("echo"))

    subprocess.run(job["ProgramArguments"], env={"HOME": str(home)}, check=True)

    assert (home / "Library/Logs/dsh-sidecar.log").read_text() == "run\n"
    assert (job["Label"], job["RunAtLoad"], job["KeepAlive"], job["Umask"]) == ("dsh-sidecar", True, True, 0o077)
