"""The conformance suite: a test that takes `agent` runs on each harness in the registry, with the real program.

A test for one harness goes in that harness's folder, and takes the fixture `claude` or `codex`.
"""

import tempfile
from pathlib import Path

import pytest

from sidecar.harnesses import TRAITS
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.network import loopback_only
from tests.support.sidecar import Sidecar

collect_ignore = ["node_modules"]


def pytest_generate_tests(metafunc):
    if "agent" not in metafunc.fixturenames:
        return
    test = metafunc.definition
    needed = {ability for marker in test.iter_markers("needs") for ability in marker.args}
    runs = [
        pytest.param((driver, mode), id=f"{name}-{mode}".rstrip("-"))
        for name, driver in DRIVERS.items()
        if not needed & TRAITS[name].lacks
        for mode in (driver.modes if test.get_closest_marker("each_mode") else driver.modes[:1])
    ]
    metafunc.parametrize("agent", runs, indirect=True)


@pytest.fixture(autouse=True)
def network():
    with loopback_only():
        yield


@pytest.fixture
def folder():
    """pytest's own folders are too long for a socket's path."""
    with tempfile.TemporaryDirectory(prefix="sidecar-", ignore_cleanup_errors=True) as name:
        yield Path(name)


@pytest.fixture
def sidecar(folder):
    with Sidecar(folder) as instance:
        yield instance


@pytest.fixture
def agent(request, sidecar):
    driver, mode = request.param
    with driver(sidecar, mode) as program:
        yield program


@pytest.fixture
def claude(sidecar):
    with DRIVERS["claude-code"](sidecar) as program:
        yield program


@pytest.fixture
def codex(sidecar):
    with DRIVERS["codex"](sidecar) as program:
        yield program
