"""Prices a model call at the tariff in force when it was made. Costs are whole billionths of a US dollar."""

import sys
import threading
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

import msgspec

from policies.events import Usage
from policies.units import NANO, to_nano
from sidecar.settings.schema import Price, Prices

PER_TOKENS = 1_000_000


class PriceList(msgspec.Struct, frozen=True):
    as_of: str
    peak_hours: frozenset[int]
    models: dict[str, Price]


@cache
def price_list() -> PriceList:
    return msgspec.toml.decode(Path(__file__).with_name("prices.toml").read_bytes(), type=PriceList)


_loaded = threading.Event()


def _load() -> None:
    import_module("genai_prices.data")
    _loaded.set()


class Tariff:
    def __init__(self, settings: Prices) -> None:
        self._holidays = frozenset(settings.holidays)
        self._peak_hours = price_list().peak_hours
        self._rates = {model: _rates(price) for model, price in (price_list().models | settings.models).items()}

    def cost(self, provider: str, model: str, usage: Usage, at: int, cache_write_1h: int = 0) -> int | None:
        """None if the model's price is unknown."""
        if not usage.total:
            return 0
        when = datetime.fromtimestamp(at / 1000, UTC)
        if model not in self._rates:
            return _other_vendor(provider, model, usage, when)
        miss, output, read, write, off_peak = self._rates[model]
        total = usage.input * miss + usage.output * output + usage.cache_read * read + usage.cache_write * write
        peak = when.hour in self._peak_hours and when.weekday() < 5 and when.date() not in self._holidays
        divisor = PER_TOKENS * NANO
        return (total * (NANO if peak else off_peak) + divisor // 2) // divisor

    def lacks(self, provider: str, model: str) -> bool:
        """Whether the model surely has no price. It never waits for the price list: until that is loaded, False."""
        self.expect(model)
        return bool(model) and model not in self._rates and _loaded.is_set() and not _vendor(provider, model)

    def preload(self) -> None:
        _load()

    def expect(self, model: str) -> None:
        """genai-prices takes 0.3 s and 20 MiB to load, so it loads only when needed, while the model is replying."""
        if model and model not in self._rates and "genai_prices" not in sys.modules:
            threading.Thread(target=_load, daemon=True).start()


def _rates(price: Price) -> tuple[int, ...]:
    rates = (price.input, price.output, price.cache_read, price.cache_write, price.off_peak)
    return tuple(to_nano(Decimal(str(price.input if rate is None else rate))) for rate in rates)


def _other_vendor(provider: str, model: str, usage: Usage, when: datetime) -> int | None:
    import genai_prices

    vendor = _vendor(provider, model)
    if vendor is None:
        return None
    counted = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_read + usage.cache_write,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    return to_nano(
        genai_prices.calc_price(counted, model, provider_id=vendor, genai_request_timestamp=when).total_price
    )


@lru_cache(maxsize=256)
def _vendor(provider: str, model: str) -> str | None:
    """The harness's name for a provider is the user's own, so it may mean nothing to genai-prices."""
    import genai_prices

    for hint in (provider or None, None):
        try:
            vendor = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=hint).provider.id
        except LookupError:
            continue
        return None if vendor == "deepseek" else vendor  # its DeepSeek prices lack the weekend rule
    return None
