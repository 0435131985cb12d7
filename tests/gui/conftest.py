"""A module's tests share one `dsh web` and one Chromium. Each gets a new store, new settings and a new page."""

from contextlib import ExitStack

import pytest

from sidecar.demo.model import ScriptedModel
from tests.gui.web import PATIENT, Gui, dsh_web
from tests.support.browser import chromium
from tests.support.dsh import Dsh
from tests.support.sidecar import Sidecar


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with Sidecar(tmp_path_factory.mktemp("gui")) as sidecar:
        sidecar.configure(PATIENT)
        sidecar.cli("install")
        yield sidecar


@pytest.fixture(scope="module")
def dsh(installed, model):
    with Dsh(installed.dsh_home, installed.home.parent / "workspace", model) as harness:
        yield harness


@pytest.fixture(scope="module")
def login_url(dsh):
    with dsh_web(dsh) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with chromium() as instance:
        yield instance


@pytest.fixture
def guard(installed, dsh):
    installed.configure(PATIENT)
    yield installed.start()
    installed.kill()
    for file in installed.home.glob(f"{installed.paths.store.name}*"):
        file.unlink()
    for file in dsh.workspace.rglob("*.txt"):
        file.unlink()


@pytest.fixture
def gui(guard, browser, login_url):
    with ExitStack() as stack:
        instance = Gui(browser, login_url, stack)
        yield instance
        assert instance.errors == []
