import pytest

from tests.daemon.peer import Peer


@pytest.fixture
def peer(sidecar):
    """Starts the daemon."""
    with Peer(sidecar.start().login()) as connected:
        yield connected
