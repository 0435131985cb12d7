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


@pytest.mark.parametrize("model", ["home-made", "claude-opus-9", "deepseek-v9", ""])
def test_an_unknown_price_is_not_zero(model):
    assert usd(model) is None


@pytest.mark.parametrize(
    ("model", "known"),
    [
        ("deepseek-v4-flash-vision-exp", "deepseek-flash"),
        ("deepseek-chat", "deepseek-flash"),
        ("DeepSeek-V4-Pro", "deepseek-v4-pro"),
        ("deepseek-v4-pro-0813", "deepseek-v4-pro"),
        ("deepseek-ai/DeepSeek-V4.1-Flash", "deepseek-flash"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        ("anthropic/claude-opus-5.6", "claude-opus-5-6"),
        ("claude-opus-5-5[1m]", "claude-opus-5-5"),
        ("OpenAI/GPT-4o", "gpt-4o"),
    ],
)
def test_a_known_model_is_priced_however_it_is_spelled(model, known):
    assert usd(model) == usd(model, provider="my-gateway") == usd(known) > 0


def test_the_provider_decides_the_price():
    assert usd("deepseek-v4-flash", provider="ollama") == 0
    assert usd("deepseek-v4-flash:cloud", provider="ollama") is None
    assert 0 < usd("deepseek/deepseek-v4-flash", provider="openrouter") != usd("deepseek-v4-flash")
    toml = '[prices.models."ollama/deepseek-v4-flash"]\ninput = 1\noutput = 2'
    assert usd("deepseek-v4-flash", toml=toml, provider="ollama") == Decimal("0.104")
    assert usd("deepseek-v4-flash", toml=toml, provider="deepseek-official") == Decimal("0.00594")


def test_a_chinese_public_holiday_is_off_peak():
    assert usd("deepseek-flash", "2027-01-01T02:00Z") == Decimal("0.00297")
    assert usd("deepseek-flash", "2027-01-04T02:00Z") == Decimal("0.00594")


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-opus-5-5", "mine"])
def test_a_cache_write_for_an_hour_has_its_own_rate(model):
    toml = "prices.models.mine = {input = 4, output = 20, cache_read = 0.2, cache_write = 5, cache_write_1h = 8}"
    usage = Usage(input=410, output=90, cache_read=500, cache_write=70)
    cost = Tariff(parse(toml).prices).cost("anthropic", model, usage, millis(PEAK), cache_write_1h=40)
    assert to_usd(cost) == Decimal("0.00401")  # what Claude Code reports for this usage


def test_codex_s_model_is_priced_and_only_an_unknown_one_is_lacking():
    tariff = Tariff(parse("").prices)
    tariff.preload()
    assert usd("gpt-6.3-astra", provider="openai") == Decimal("0.196")
    assert [tariff.lacks("openai", model) for model in ("gpt-6.3-astra", "home-made")] == [False, True]
