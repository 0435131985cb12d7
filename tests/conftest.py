import os
from contextlib import closing

import pytest
from hypothesis import settings

from sidecar.demo.model import ScriptedModel
from tests.support.dsh import Dsh
from tests.support.home import adopt, scratch_environment
from tests.support.mosquitto import Mosquitto
from tests.support.postgres import Postgres
from tests.support.rig import Rig
from tests.support.sidecar import Sidecar
from tests.support.waiting import program

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ON_BOTH = ("store", "engine", "reports", "queries")


def pytest_configure(config):
    config.addinivalue_line("markers", "sqlite_only: is about SQLite's file, and so does not run on PostgreSQL too")
    config.addinivalue_line("markers", "needs(*abilities): leaves out the harnesses whose traits list one in `lacks`")
    config.addinivalue_line("markers", "usual_deadline: is about the deadline, which `guard` otherwise makes long")
    config.addinivalue_line("markers", "each_mode: runs in each of a harness's ways of calling tools")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    wanted = test.path.parent.name in ON_BOTH and not test.get_closest_marker("sqlite_only")
    if wanted and "database" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", "postgresql"], indirect=True)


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
def guard(sidecar, request):
    """A running daemon with its bridge installed."""
    if "dsh" in request.fixturenames and not request.node.get_closest_marker("usual_deadline"):
        sidecar.patient = True
        sidecar.configure("")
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


@pytest.fixture(scope="session")
def postgres():
    """One server for the run. A test that harms its server starts another."""
    with Postgres() as server:
        yield server


@pytest.fixture
def schema(postgres):
    """An empty place for a store in PostgreSQL."""
    return postgres.new_store()


@pytest.fixture
def database(request):
    """None for SQLite, or a `schema`. A test in `ON_BOTH` that uses it runs on each."""
    return request.getfixturevalue("schema") if getattr(request, "param", "") == "postgresql" else None


@pytest.fixture
def rig(tmp_path, database):
    with closing(Rig(tmp_path / "rig.db", database=database)) as instance:
        yield instance
