"""A resident gateway's turns outlive it for a while."""

from sidecar.daemon import departures


def test_only_a_resident_gateway_is_waited_for_and_not_once_it_is_back(monkeypatch):
    now, waiting = 0, departures.Departures()
    monkeypatch.setattr(departures, "monotonic", lambda: now)

    assert waiting.is_gone("host/job", says_so=True)
    assert not waiting.is_gone("host/resident-old", says_so=True)
    assert not waiting.is_gone("host/resident-back", says_so=True)
    assert not waiting.is_gone("host/resident-back", says_so=False)
    assert waiting.overdue() == []

    now = departures.RETURN_S
    assert waiting.overdue() == ["host/resident-old"]
    assert waiting.is_gone("host/resident-old", says_so=True) and waiting.overdue() == []
