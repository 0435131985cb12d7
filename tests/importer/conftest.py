import shutil
from pathlib import Path

import pytest

from sidecar.cli import main
from sidecar.replay import progress


@pytest.fixture
def home(sidecar):
    """An empty dsh home. The samples' dates are fixed, so nothing is too old unless a test says so."""
    sidecar.configure("[retention]\nrecord_days = 36500")
    sidecar.dsh_home.mkdir()
    return sidecar.dsh_home


@pytest.fixture
def sample(home):
    """A home in which all three plugins were used."""
    return shutil.copytree(Path(__file__).with_name("home"), home, dirs_exist_ok=True)


@pytest.fixture
def run_import(sidecar, monkeypatch, capsys):
    """Runs the command in this process, and returns all that it printed."""
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0)
    monkeypatch.setenv("SIDECAR_HOME", str(sidecar.home))
    monkeypatch.setenv("DSH_HOME", str(sidecar.dsh_home))

    def run(*flags, status=0):
        assert main(["import", *flags]) == status
        return "".join(capsys.readouterr())

    return run
