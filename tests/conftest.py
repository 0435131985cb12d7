import os
from contextlib import closing

import pytest
from hypothesis import settings

from sidecar.demo.model import ScriptedModel
from tests.support.dsh import Dsh
from tests.support.home import adopt, scratch_environment
from tests.support.mosquitto import Mosquitto
from tests.support.rig import Rig
from tests.support.sidecar import Sidecar
from tests.support.waiting import program

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"NO_SKIPS is set: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _shared_home(tmp_path_factory):
    """For the fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        adopt(scratch_environment(tmp_path_factory.mktemp("user-home")), patch)
        yield


@pytest.fixture(autouse=True)
def user_home(tmp_path, request, monkeypatch):
    """The test's HOME. It is the `sidecar` fixture's too; without that, it stays out of `tmp_path`."""
    home = tmp_path / "user-home" if "sidecar" in request.fixturenames else tmp_path.with_name(f"{tmp_path.name}-home")
    adopt(scratch_environment(home), monkeypatch)
    return home


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker


@pytest.fixture
def sidecar(tmp_path, request):
    """Neither installed nor started. It uses Mosquitto if the test does, or is parametrised with `broker`."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    external = "mosquitto" in request.fixturenames or parameters.get("broker") == "mosquitto"
    with Sidecar(tmp_path, request.getfixturevalue("mosquitto") if external else None) as instance:
        yield instance


@pytest.fixture(params=["embedded", "mosquitto"])
def broker(request):
    return request.param


@pytest.fixture
def guard(sidecar):
    """A running daemon with its bridge installed."""
    sidecar.cli("install")
    return sidecar.start()


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def dsh(tmp_path, sidecar, model):
    with Dsh(sidecar.dsh_home, tmp_path / "workspace", model) as harness:
        yield harness


@pytest.fixture
def sandbox():
    """dsh's `bash` and `run_code` need one."""
    program("bwrap")


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path / "rig.db")) as instance:
        yield instance
