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
from sidecar.engine.spellings import family_of, plain_name, spellings
from sidecar.protocol import wire
from sidecar.settings.schema import Price, Prices

if TYPE_CHECKING:
    from sidecar.engine.vendors import Listing

PER_TOKENS = 1_000_000
CACHED = 1024
LOCAL_PROVIDER = re.compile(r"ollama|lm[-_ ]?studio|llama[-_.]?cpp|vllm|sglang|^oss$", re.IGNORECASE)
"""Programs that serve a model from the user's own machine. `local` is not among them: it may be a proxy."""
USUAL_TIERS = ("", "standard", "default", "auto")


class EarlierPrice(msgspec.Struct, frozen=True):
    """What some models cost before the day `until`."""

    models: list[str]
    until: date
    price: Price


class PriceList(msgspec.Struct, frozen=True):
    """The prices that ship with the sidecar."""

    as_of: str
    peak_hours: frozenset[int]
    weekends_off_peak_since: date
    holidays: frozenset[date]
    unknown: Price
    search: float
    tiers: dict[str, float]
    models: dict[str, Price]
    earlier: list[EarlierPrice]
    aliases: dict[str, str]


@cache
def price_list() -> PriceList:
    return msgspec.toml.decode(Path(__file__).with_name("prices.toml").read_bytes(), type=PriceList)


def _nano(usd: float) -> int:
    return to_nano(Decimal(str(usd)))


class Rates(NamedTuple):
    """A `Price` in billionths."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    off_peak: int = NANO
    search: int | None = None
    tiers: tuple[tuple[str, float], ...] = ()
    earlier: tuple[tuple[date, "Rates"], ...] = ()
    """The rates that held before each of these days, oldest first."""

    @classmethod
    def of(cls, price: Price) -> Self:
        read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
        write_1h = write if price.cache_write_1h is None else price.cache_write_1h
        rates = map(_nano, (price.input, price.output, read, write, write_1h, price.off_peak))
        tiers = tuple((tier.lower(), factor) for tier, factor in price.tiers.items())
        return cls._make((*rates, None if price.search is None else _nano(price.search), tiers, ()))

    def on(self, day: date) -> "Rates":
        return next((rates for until, rates in self.earlier if day < until), self)

    def cost(self, usage: Usage, cache_write_1h: int, *, peak: bool) -> int:
        uncached = usage.input * self.input + usage.output * self.output
        written = (usage.cache_write - cache_write_1h) * self.cache_write + cache_write_1h * self.cache_write_1h
        total = uncached + written + usage.cache_read * self.cache_read
        divisor = PER_TOKENS * NANO
        return (total * (NANO if peak else self.off_peak) + divisor // 2) // divisor


FREE = Rates()
_loaded = threading.Event()


def load_vendors() -> None:
    """Loads the other vendors' prices, and waits for them."""
    import_module("sidecar.engine.vendors")
    _loaded.set()


@cache
def expect_vendors() -> None:
    """Starts to load the other vendors' prices, so that they are there when the model has replied."""
    threading.Thread(target=load_vendors, daemon=True).start()


class Cost(NamedTuple):
    """What one request costs."""

    nano: int | None
    """None if its model has no price, and is not to be estimated."""
    estimated: bool = False
    """Its tokens are an estimate, or its price is not the provider's own for this model and tier."""


class Found(NamedTuple):
    """A model's price, and whether it is the provider's own or the person's."""

    price: "Rates | Listing"
    exact: bool = True


class Tariff:
    """Finds a model's price: in the settings, else the provider's list, else the sidecar's, else any seller's."""

    def __init__(self, settings: Prices, *, guess: bool = True) -> None:
        """With `guess`, a model that has no price gets its family's, or else a high one."""
        self._guesses = guess
        self._list = shipped = price_list()
        self._holidays = shipped.holidays.union(settings.holidays)
        self._set = {plain_name(model): Rates.of(price) for model, price in settings.models.items()}
        self._shipped = {plain_name(model): Rates.of(price) for model, price in shipped.models.items()}
        known = self._shipped | self._set
        self._shipped |= {plain_name(alias): known[plain_name(model)] for alias, model in shipped.aliases.items()}
        for earlier in sorted(shipped.earlier, key=lambda each: each.until):
            for model in earlier.models:
                if plain_name(shipped.aliases.get(model, model)) not in self._set:
                    rates = self._shipped[plain_name(model)]
                    history = (*rates.earlier, (earlier.until, Rates.of(earlier.price)))
                    self._shipped[plain_name(model)] = rates._replace(earlier=history)
        self._own = lru_cache(CACHED)(self._without_vendors)
        self._find = lru_cache(CACHED)(self._search)
        self._guess = lru_cache(CACHED)(self._by_family)

    def charge(self, ctx: Context, event: wire.ModelDone, *, guess: bool | None = None) -> ModelDone:
        """Returns the event that policies get for a finished request, with its cost."""
        cost, estimated = self.cost(event, guess=guess)
        return ModelDone(
            ctx,
            model=event.model,
            provider=event.provider,
            purpose=event.purpose,
            finish=event.finish,
            ms=event.ms,
            first_chunk_ms=event.first_chunk_ms,
            usage=Usage(event.input, event.output, event.cache_read, event.cache_write),
            cost=cost,
            text_chars=event.text_chars,
            estimated=estimated,
            after_wait=event.after_wait,
        )

    def cost(self, done: wire.ModelDone, *, guess: bool | None = None) -> Cost:
        """Prices a request. `guess` is for a session with a setting of its own.

        What the harness states is the least that it costs, and replaces a guess. A price in the settings overrules it.
        """
        listed = self._by_counts(done, guess)
        if not done.stated_cost or self._in_settings(done.provider, done.model):
            return listed
        found = self._find(done.provider, done.model)
        if found and (found[0] is FREE or (listed.nano or 0) >= done.stated_cost):
            return listed
        return Cost(done.stated_cost, done.estimated)

    def _by_counts(self, done: wire.ModelDone, guess: bool | None) -> Cost:
        """Prices a request at its time, tier and searches."""
        guess = self._guesses if guess is None else guess
        usage = Usage(done.input, done.output, done.cache_read, done.cache_write)
        if not (usage.total or done.searches):
            return Cost(0, done.estimated)
        found = self._find(done.provider, done.model) or (self._guess(done.model) if guess else None)
        if found is None:
            return Cost(None, done.estimated)
        price, exact = found
        if price is FREE:
            return Cost(0, done.estimated)
        when = datetime.fromtimestamp(max(0, done.at - done.ms) / 1000, UTC)
        long_lived, tier = min(done.cache_write_1h, usage.cache_write), done.tier.lower()
        if isinstance(price, Rates):
            rates = price.on(when.date()) if price.earlier else price
            cost = rates.cost(usage, long_lived, peak=rates.off_peak == NANO or self._is_peak(when))
            factor, search = dict(rates.tiers).get(tier) if tier else None, rates.search
        else:
            cost, listed = price.cost(usage, long_lived, when, tier)
            factor = 1 if listed else None
            search = price.search(when) if done.searches else None
        if tier not in USUAL_TIERS:
            exact &= factor is not None
            cost = round(cost * (self._list.tiers.get(tier, 1) if factor is None else factor))
        if done.searches:
            exact &= search is not None
            cost += done.searches * (_nano(self._list.search) if search is None else search)
        return Cost(cost, done.estimated or not exact)

    def lacks(self, provider: str, model: str) -> bool:
        """Returns whether the model surely has no price. Returns False while the price list is still loading."""
        if not model or self._own(provider, model):
            return False
        expect_vendors()
        return _loaded.is_set() and self._find(provider, model) is None

    def preload(self) -> None:
        load_vendors()

    def _is_peak(self, when: datetime) -> bool:
        weekend = when.weekday() >= 5 and when.date() >= self._list.weekends_off_peak_since
        return when.hour in self._list.peak_hours and not weekend and when.date() not in self._holidays

    def _search(self, provider: str, model: str) -> Found | None:
        if rates := self._own(provider, model):
            return Found(rates)
        if not model or LOCAL_PROVIDER.search(provider):
            return None
        from sidecar.engine import vendors

        if listing := vendors.at_provider(provider, model):
            return Found(listing, exact=listing.is_own)
        if rates := _look_up(self._shipped, model):
            return Found(rates, exact=False)
        listing = vendors.anywhere(model)
        # A bridge that names no provider is taken to buy from the maker.
        return Found(listing, exact=not provider and listing.seller.model_match is not None) if listing else None

    def _in_settings(self, provider: str, model: str) -> Rates | None:
        return self._set.get(plain_name(f"{provider}/{model}")) or _look_up(self._set, model)

    def _without_vendors(self, provider: str, model: str) -> Rates | None:
        if rates := self._in_settings(provider, model):
            return rates
        if LOCAL_PROVIDER.search(provider):
            return None if "cloud" in f"{provider} {model}".lower() else FREE
        if model.lower().endswith((":free", "-free")):
            return FREE
        # genai-prices lacks DeepSeek's weekends and holidays, so the sidecar's list comes first there.
        at_maker = not provider or "deepseek" in provider.lower()
        return _look_up(self._shipped, model) if at_maker else None

    def _by_family(self, model: str) -> Found:
        """Returns the price of the newest model that differs only in its version, or else the list's high one."""
        from sidecar.engine import vendors

        family = family_of(model).name
        ours = [name for name in self._shipped if family_of(name).name == family]
        if newest := max(ours, key=lambda name: family_of(name).version, default=None):
            return Found(self._shipped[newest], exact=False)
        return Found(vendors.newest_of(family) or Rates.of(self._list.unknown), exact=False)


def _look_up(rates: Mapping[str, Rates], model: str) -> Rates | None:
    return next(filter(None, (rates.get(plain_name(name)) for name in spellings(model))), None)
