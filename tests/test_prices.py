import socket
from decimal import Decimal

import pytest

from policies.events import Usage
from policies.units import to_usd
from sidecar.engine.prices import Tariff
from sidecar.settings import parse
from tests.support.rig import PEAK, millis

USAGE = Usage(input=10_000, cache_read=90_000, output=2000)


def usd(model, when=PEAK, toml="", provider=""):
    cost = Tariff(parse(toml).prices).cost(provider, model, USAGE, millis(when))
    return None if cost is None else to_usd(cost)


@pytest.mark.parametrize(
    ("when", "cost"),
    [
        ("2026-12-02T02:00Z", "0.00594"),
        ("2026-12-05T02:00Z", "0.00297"),
        ("2026-12-02T00:59:59Z", "0.00297"),
        ("2026-12-02T01:00Z", "0.00594"),
        ("2026-12-02T04:00Z", "0.00297"),
        ("2026-12-02T06:00Z", "0.00594"),
        ("2026-12-02T10:00Z", "0.00297"),
    ],
)
def test_flash_costs_half_off_peak(when, cost):
    assert usd("deepseek-flash", when) == usd("deepseek-v4-flash", when) == Decimal(cost)


def test_pro_and_holidays():
    assert usd("deepseek-v4-pro") == Decimal("0.02508")
    assert usd("deepseek-v4-pro", toml="[prices]\nholidays = [2026-12-02]") == Decimal("0.01254")


def test_settings_override_a_price():
    assert usd("deepseek-flash", toml="[prices.models.deepseek-flash]\ninput = 1\noutput = 2") == Decimal("0.104")


def test_other_vendors_are_priced_without_the_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was made"))
    assert usd("gpt-4o", provider="openai") == usd("gpt-4o", provider="my-proxy") == Decimal("0.1575")


@pytest.mark.parametrize("model", ["home-made", "deepseek-chat", ""])
def test_an_unknown_price_is_not_zero(model):
    assert usd(model) is None
