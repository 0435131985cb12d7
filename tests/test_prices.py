import socket
from decimal import Decimal

import pytest

from policies.units import to_usd
from sidecar.engine.prices import Tariff
from sidecar.protocol import wire
from sidecar.settings import parse
from tests.support.rig import PEAK, millis

USAGE = {"input": 10_000, "cache_read": 90_000, "output": 2000}
LARGE = {"input": 100_000, "output": 10_000}


def priced(model, when=PEAK, toml="", provider="", *, guess=True, usage=USAGE, **fields):
    """The dollars, and whether they are marked as estimated."""
    done = wire.ModelDone(
        session="s", turn=1, at=millis(when), mono=0, model=model, provider=provider, **usage, **fields
    )
    cost, estimated = Tariff(parse(toml).prices, guess=guess).cost(done)
    return None if cost is None else to_usd(cost), estimated


def usd(*args, **options):
    return priced(*args, guess=False, **options)[0]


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
    usage = {"input": 410, "output": 90, "cache_read": 500, "cache_write": 70, "cache_write_1h": 40}
    assert usd(model, toml=toml, provider="anthropic", usage=usage) == Decimal(
        "0.00401"
    )  # what Claude Code reports for this usage


def test_codex_s_model_is_priced_and_only_an_unknown_one_is_lacking():
    tariff = Tariff(parse("").prices)
    tariff.preload()
    assert usd("gpt-6.3-astra", provider="openai") == Decimal("0.196")
    assert [tariff.lacks("openai", model) for model in ("gpt-6.3-astra", "home-made")] == [False, True]


@pytest.mark.parametrize(
    ("provider", "model", "newest"),
    [
        ("anthropic", "claude-opus-5-9", "claude-opus-5-6"),
        ("bedrock", "us.anthropic.claude-sonnet-6-20270301-v1:0", "claude-sonnet-5-6"),
        ("openai", "gpt-6.9-astra", "gpt-6.3-astra"),
        ("deepseek-official", "deepseek-v5-pro", "deepseek-v4-pro"),
        ("ollama", "deepseek-v4-flash:cloud", "deepseek-v4-flash"),
    ],
)
def test_a_model_that_is_newer_than_the_list_costs_what_its_family_s_newest_does(provider, model, newest):
    assert priced(model, provider=provider) == (usd(newest), True)


@pytest.mark.parametrize("model", ["codex-auto-review", "home-made", "", "7"])
def test_a_model_of_no_known_family_costs_the_high_price(model):
    assert priced(model, provider="openai", usage=LARGE) == (Decimal("2.25"), True)


@pytest.mark.parametrize(
    ("provider", "model", "tier", "cost", "estimated"),
    [
        ("anthropic", "claude-opus-4-8", "standard", "0.75", False),
        ("anthropic", "claude-opus-4-8", "fast", "1.50", False),
        ("anthropic", "claude-opus-4-8", "batch", "0.375", False),
        ("anthropic", "claude-opus-4-8", "", "0.75", False),
        ("anthropic", "claude-sonnet-4-6", "fast", "0.90", True),
        ("anthropic", "claude-sonnet-4-6", "never-heard-of", "0.45", True),
        ("openai", "gpt-5.5", "default", "0.80", False),
        ("openai", "gpt-5.5", "priority", "2.00", False),
        ("openai", "gpt-5.5", "flex", "0.40", False),
        ("openai", "gpt-6.2-astra", "ultrafast", "3.60", False),
        ("openai", "mine", "fast", "0.33", False),
        ("openai", "mine", "priority", "0.22", True),
        ("ollama", "qwen3", "fast", "0", False),
    ],
)
def test_every_service_tier_has_its_own_price(provider, model, tier, cost, estimated):
    toml = "prices.models.mine = {input = 1, output = 1, tiers = {fast = 3}}"
    assert priced(model, toml=toml, provider=provider, usage=LARGE, tier=tier) == (Decimal(cost), estimated)


def test_each_search_is_charged_even_with_no_tokens():
    assert priced("claude-haiku-4-5", provider="anthropic", usage={}, searches=3) == (Decimal("0.03"), False)
    toml = "prices.models = {mine = {input = 1, output = 1, search = 0.5}, other = {input = 1, output = 1}}"
    assert priced("mine", toml=toml, usage={}, searches=3) == (Decimal("1.5"), False)
    assert priced("other", toml=toml, usage={}, searches=3) == (Decimal("0.03"), True)


@pytest.mark.parametrize("provider", ["ollama", "ollama-chat", "lmstudio", "oss"])
def test_a_model_on_a_local_provider_is_free(provider):
    assert priced("gpt-oss:20b", provider=provider) == priced("gpt-5.5", provider=provider) == (0, False)


def test_a_price_from_another_provider_s_list_is_marked():
    for model, maker in (("gpt-4o", "openai"), ("deepseek-v4-pro", "deepseek-official")):
        assert priced(model, provider=maker) == (usd(model), False)
        assert priced(model, provider="my-gateway") == (usd(model), True)
    assert not priced("openai/gpt-4o", provider="openrouter")[1]
    assert not priced("gpt-4o", toml="prices.models.gpt-4o = {input = 1, output = 1}", provider="my-gateway")[1]


@pytest.mark.parametrize(
    ("model", "when", "cost"),
    [
        ("deepseek-v4-flash", "2026-08-14T02:00Z", "0.0168"),
        ("deepseek-chat", "2026-08-14T20:00Z", "0.0168"),
        ("deepseek-v4-flash", "2026-08-17T02:00Z", "0.0572"),
        ("deepseek-v4-flash", "2026-08-22T02:00Z", "0.0572"),
        ("deepseek-v4-flash", "2026-08-29T02:00Z", "0.0286"),
        ("deepseek-v4-flash", "2026-09-10T02:00Z", "0.042"),
        ("deepseek-v4-pro", "2026-08-14T02:00Z", "0.0522"),
        ("deepseek-v4-pro", "2026-08-17T02:00Z", "0.1716"),
    ],
)
def test_an_old_request_has_the_price_of_its_day(model, when, cost):
    assert priced(model, when, provider="deepseek-official", usage=LARGE) == (Decimal(cost), False)
