import pytest

from sidecar.daemon.clocks import Clocks
from sidecar.protocol import wire
from sidecar.protocol.frames import Decoded

DAY = 86_400_000
NOW = 20_000 * DAY


@pytest.mark.parametrize(
    ("stamped", "sent", "kept"),
    [(-3, 0, -3), (-4, -1, -3), (400, 400, 0), (400, 0, 0), (0, 400, 0), (0, -40, 0), (-1, 400, -1)],
    ids=["old", "old and behind", "ahead", "jumped back", "jumped ahead", "jumped behind", "old, then jumped"],
)
def test_an_event_gets_its_true_day_whenever_its_clock_jumped(stamped, sent, kept):
    end = wire.TurnEnd(session="s", turn=1, at=NOW + stamped * DAY, mono=0, reason="completed")

    Clocks().correct("host/bridge", Decoded(1, [end], sent=NOW + sent * DAY), NOW)

    assert end.at == NOW + kept * DAY
