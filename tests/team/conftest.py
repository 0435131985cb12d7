import getpass
import subprocess

import pytest

from sidecar.bus.login import Login
from tests.support.dsh import ROOT
from tests.support.mosquitto import PASSWORD, Mosquitto
from tests.support.sidecar import Sidecar
from tests.support.waiting import program


def certificate(folder):
    folder.mkdir(exist_ok=True)
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout key.pem -out cert.pem"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([program("openssl"), *request.split(), *names], cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


class Team(Mosquitto):
    """config/mosquitto/team.conf and team.acl as shipped, but for the folder and the address."""

    def __init__(self, folder):
        super().__init__(folder, logins=("sidecar", "alice", "bob"))
        self.url, self.ca_file = f"mqtts://localhost:{self.port}", certificate(folder)
        shipped = ROOT / "config/mosquitto"
        (folder / "team.acl").write_text((shipped / "team.acl").read_text())
        settings = (shipped / "team.conf").read_text().replace("/etc/mosquitto/dsh", str(folder))
        settings = settings.replace("listener 8883", f"listener {self.port} 127.0.0.1")
        (folder / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{settings}")

    def login(self, name):
        return Login(self.url, name, PASSWORD, "dsh", self.ca_file.read_text())


@pytest.fixture
def team(tmp_path):
    with Team(tmp_path / "mosquitto") as broker:
        yield broker


@pytest.fixture
def server(team, tmp_path):
    """The team's daemon. The `sidecar` and `dsh` fixtures are then a host's."""
    with Sidecar(tmp_path / "server", team) as daemon:
        yield daemon.start()


@pytest.fixture
def other_ca_file(tmp_path):
    return certificate(tmp_path / "other")
