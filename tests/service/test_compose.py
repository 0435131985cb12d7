"""There is no Docker engine here, so the containers' commands run as plain processes, with folders for their mounts."""

import getpass
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from sidecar.demo.model import calls
from sidecar.demo.tools import write
from tests.support.dsh import ROOT, denied
from tests.support.sidecar import Sidecar
from tests.support.waiting import free_port, listening, program, until

DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture
def services():
    command = [program("docker-compose"), "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return json.loads(done.stdout)["services"]


class Container:
    """Maps each mount to a folder. Mounts of one volume share theirs."""

    def __init__(self, service, folder, port):
        self.places = {"listener 1883": f"user {getpass.getuser()}\nlistener {port} 127.0.0.1"}
        self.places["broker:1883"] = f"127.0.0.1:{port}"
        copies = []
        for mount in service["volumes"]:
            if mount["type"] == "bind":
                place = shutil.copytree(mount["source"], folder / mount["target"][1:], dirs_exist_ok=True)
                copies += place.iterdir()
            else:
                place = folder / (mount["target"][1:] if mount["source"] == "data" else mount["source"])
                place.mkdir(parents=True, exist_ok=True)
            self.places[mount["target"]] = str(place)
        for file in copies:
            file.write_text(self.local(file.read_text()))

    def local(self, text):
        return re.sub("|".join(map(re.escape, self.places)), lambda found: self.places[found[0]], text)


@contextmanager
def running_broker(service, folder, port):
    container = Container(service, folder, port)
    env = {"PATH": f"{Path(program('mosquitto')).parent}:{os.environ['PATH']}"}
    with subprocess.Popen(list(map(container.local, service["command"])), env=env) as process:
        try:
            check = list(map(container.local, service["healthcheck"]["test"][1:]))
            until(lambda: subprocess.run(check).returncode == 0 and listening(port), "the broker", process=process)
            yield Path(container.local("/mosquitto/data/password"))
        finally:
            process.kill()  # Mosquitto can miss a SIGTERM that comes just after it starts to listen


def test_the_port_is_on_loopback_and_nothing_runs_as_root(services):
    [port] = services["broker"]["ports"]
    assert (port["host_ip"], port["published"], port["target"]) == ("127.0.0.1", "18830", 1883)
    assert "ports" not in services["daemon"]
    assert services["broker"]["user"].split(":")[0] == re.search(r"(?m)^USER (\d+)", DOCKERFILE)[1] != "0"


def test_each_installation_generates_its_own_password_and_keeps_it(services, tmp_path):
    passwords = []
    for name in ("first", "first", "second"):
        with running_broker(services["broker"], tmp_path / name, free_port()) as file:
            passwords.append(file.read_text())
            assert file.stat().st_mode & 0o777 == 0o600
    assert passwords[0] == passwords[1] != passwords[2]
    assert len(passwords[0]) == 48


def test_the_two_documented_steps_guard_a_real_dsh(services, tmp_path, sidecar, dsh, model):
    root, port = tmp_path / "root", free_port()
    *health_check, command = map(json.loads, re.findall(r"(?m)CMD (\[.*\])$", DOCKERFILE))
    assert command == ["sidecar", "run"]
    with running_broker(services["broker"], root, port) as password, Sidecar(tmp_path / "container") as daemon:
        Container(services["daemon"], root, port)
        daemon.command = (Path(sys.executable).with_name("sidecar"),)
        del daemon.env["SIDECAR_HOME"]
        daemon.env |= {name: f"{root}{path}" for name, path in re.findall(r"(XDG_\w+)=(\S+)", DOCKERFILE)}
        assert daemon.cli(*health_check[0][1:], check=False).returncode == 1
        daemon.start().cli(*health_check[0][1:])

        url = f"mqtt://127.0.0.1:{port}"
        assert sidecar.cli("install", "--url", url, "--password-file", "-", input="guess", check=False).returncode == 1
        sidecar.cli("install", "--url", url, "--password-file", "-", input=password.read_text())
        result = dsh.sdk().run(model.script("go", [calls(*(write(f"f{n}") for n in range(13)))]))

        assert denied(result) == [False] * 12 + [True]
        assert [decision["policy"] for decision in daemon.json("decisions", "--command", "deny")] == ["budget"]
    assert (root / "var/lib/dsh-sidecar" / daemon.paths.store.name).exists()
