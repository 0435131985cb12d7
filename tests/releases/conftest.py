"""Tests in other folders get an old bridge by importing `release` and `old_bridge` from here."""

import pytest

from tests.releases.old_bridge import OldBridge
from tests.releases.release import RELEASES
from tests.support.sidecar import Sidecar


@pytest.fixture(scope="session", params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def old_bridge(release, tmp_path_factory):
    return OldBridge(release, tmp_path_factory.mktemp("old-bridge"))


@pytest.fixture
def sidecar(tmp_path):
    with Sidecar(tmp_path) as instance:
        yield instance
