"""Prices a model call at the tariff in force when it was made. Costs are whole billionths of a US dollar."""

import re
import threading
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec

from policies.events import Context, ModelDone, Usage
from policies.units import NANO, to_nano
from sidecar.engine.spellings import plain_name, spellings
from sidecar.protocol import wire
from sidecar.settings.schema import Price, Prices

if TYPE_CHECKING:
    from sidecar.engine.vendors import Listing

PER_TOKENS = 1_000_000
CACHED = 1024
LOCAL_PROVIDER = re.compile(r"ollama|lm[-_ ]?studio|llama[-_.]?cpp|vllm|sglang", re.IGNORECASE)
"""Programs that serve a model from the user's own machine. `local` is not among them: it may be a proxy."""


class PriceList(msgspec.Struct, frozen=True):
    """The prices that ship with the sidecar."""

    as_of: str
    peak_hours: frozenset[int]
    holidays: frozenset[date]
    models: dict[str, Price]
    aliases: dict[str, str]


@cache
def price_list() -> PriceList:
    return msgspec.toml.decode(Path(__file__).with_name("prices.toml").read_bytes(), type=PriceList)


class Rates(NamedTuple):
    """A `Price` in billionths."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    off_peak: int = NANO

    @classmethod
    def of(cls, price: Price) -> Self:
        read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
        write_1h = write if price.cache_write_1h is None else price.cache_write_1h
        rates = (price.input, price.output, read, write, write_1h, price.off_peak)
        return cls._make(to_nano(Decimal(str(rate))) for rate in rates)

    def cost(self, usage: Usage, cache_write_1h: int, *, peak: bool) -> int:
        uncached = usage.input * self.input + usage.output * self.output
        written = (usage.cache_write - cache_write_1h) * self.cache_write + cache_write_1h * self.cache_write_1h
        total = uncached + written + usage.cache_read * self.cache_read
        divisor = PER_TOKENS * NANO
        return (total * (NANO if peak else self.off_peak) + divisor // 2) // divisor


_loaded = threading.Event()


def load_vendors() -> None:
    """Loads the other vendors' prices, and waits for them."""
    import_module("sidecar.engine.vendors")
    _loaded.set()


@cache
def expect_vendors() -> None:
    """Starts to load the other vendors' prices, so that they are there when the model has replied."""
    threading.Thread(target=load_vendors, daemon=True).start()


class Tariff:
    """Finds a model's price: in the settings, else the provider's list, else the sidecar's, else any seller's."""

    def __init__(self, settings: Prices) -> None:
        shipped = price_list()
        self._holidays, self._peak_hours = shipped.holidays.union(settings.holidays), shipped.peak_hours
        self._set = {plain_name(model): Rates.of(price) for model, price in settings.models.items()}
        self._shipped = {plain_name(model): Rates.of(price) for model, price in shipped.models.items()}
        known = self._shipped | self._set
        self._shipped |= {plain_name(alias): known[plain_name(model)] for alias, model in shipped.aliases.items()}
        self._own = lru_cache(CACHED)(self._without_vendors)

    def charge(self, ctx: Context, event: wire.ModelDone) -> ModelDone:
        """Returns the event that policies get for a finished request, with its cost."""
        usage = Usage(event.input, event.output, event.cache_read, event.cache_write)
        return ModelDone(
            ctx,
            model=event.model,
            provider=event.provider,
            purpose=event.purpose,
            finish=event.finish,
            ms=event.ms,
            first_chunk_ms=event.first_chunk_ms,
            usage=usage,
            cost=self.cost(event.provider, event.model, usage, max(0, event.at - event.ms), event.cache_write_1h),
            text_chars=event.text_chars,
            estimated=event.estimated,
        )

    def cost(self, provider: str, model: str, usage: Usage, at: int, cache_write_1h: int = 0) -> int | None:
        """Returns a request's cost, or None if the price is unknown. `cache_write_1h` is a part of `cache_write`."""
        if not usage.total:
            return 0
        when, long_lived = datetime.fromtimestamp(at / 1000, UTC), min(cache_write_1h, usage.cache_write)
        price = self._find(provider, model)
        if isinstance(price, Rates):
            peak = when.hour in self._peak_hours and when.weekday() < 5 and when.date() not in self._holidays
            return price.cost(usage, long_lived, peak=peak)
        return None if price is None else price.cost(usage, long_lived, when)

    def lacks(self, provider: str, model: str) -> bool:
        """Returns whether the model surely has no price. Returns False while the price list is still loading."""
        if not model or self._own(provider, model):
            return False
        expect_vendors()
        return _loaded.is_set() and self._find(provider, model) is None

    def preload(self) -> None:
        load_vendors()

    def _find(self, provider: str, model: str) -> "Rates | Listing | None":
        if rates := self._own(provider, model):
            return rates
        if not model or LOCAL_PROVIDER.search(provider):
            return None
        from sidecar.engine import vendors

        return vendors.at_provider(provider, model) or _look_up(self._shipped, model) or vendors.anywhere(model)

    def _without_vendors(self, provider: str, model: str) -> Rates | None:
        if rates := self._set.get(plain_name(f"{provider}/{model}")) or _look_up(self._set, model):
            return rates
        if LOCAL_PROVIDER.search(provider):
            return None if "cloud" in f"{provider} {model}".lower() else Rates()
        if model.lower().endswith((":free", "-free")):
            return Rates()
        # genai-prices lacks DeepSeek's weekends and holidays, so the sidecar's list comes first there.
        at_maker = not provider or "deepseek" in provider.lower()
        return _look_up(self._shipped, model) if at_maker else None


def _look_up(rates: Mapping[str, Rates], model: str) -> Rates | None:
    return next(filter(None, (rates.get(plain_name(name)) for name in spellings(model))), None)
