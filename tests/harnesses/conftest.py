import tempfile
from pathlib import Path

import pytest

from tests.harnesses.programs import Claude, Codex, loopback_only
from tests.support.sidecar import Sidecar

collect_ignore = ["node_modules"]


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
def claude(sidecar):
    with Claude(sidecar) as program:
        yield program


@pytest.fixture
def codex(sidecar):
    with Codex(sidecar) as program:
        yield program


@pytest.fixture(params=["claude", "codex"])
def agent(request):
    """Codex works in code mode, unless a test asks for `codex-direct`."""
    program = request.getfixturevalue(request.param.removesuffix("-direct"))
    program.direct = request.param.endswith("-direct")
    return program
