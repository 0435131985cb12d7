"""Finds a model in the price lists of genai-prices. Importing this takes 0.3 s and 20 MiB, so it is put off."""

from bisect import bisect_left
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import genai_prices
from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, PriceVariant, Provider, TieredPrices

from policies.events import Usage
from policies.units import to_nano
from sidecar.engine.spellings import family_of, plain_name, spellings

CACHED = 1024
WIDEST_GATEWAY = "openrouter"
FINER_DIGITS = 12
"""Rates are whole numbers, with this many more digits than a cost has."""


class Listing(NamedTuple):
    """One model in one seller's list."""

    seller: Provider
    model: ModelInfo
    is_own: bool = True
    """False if the seller's list lacks it, and refers to another's."""

    def cost(self, usage: Usage, cache_write_1h: int, when: datetime, tier: str) -> tuple[int, bool]:
        """Returns a request's cost, and whether that is the listed price of its service tier."""
        variants = self._variants(tier, when) if tier and self.model.price_variants else ()
        key = (id(self.model.get_prices(when)), *map(id, variants))
        if key not in _BANDS:
            _BANDS[key] = _bands_of(self.model.get_prices(when, _context(tier) if variants else None))
        starts, bands = _BANDS[key]
        prompt = usage.input + usage.cache_read + usage.cache_write
        total, fresh, output, read, write, write_1h = bands[bisect_left(starts, prompt)]
        total += fresh * usage.input + output * usage.output + read * usage.cache_read
        total += write * (usage.cache_write - cache_write_1h) + write_1h * cache_write_1h
        return round(total, -FINER_DIGITS) // 10**FINER_DIGITS, bool(variants)

    def search(self, when: datetime) -> int | None:
        """Returns the price of one web search, if it is listed."""
        rate = getattr(self.model.get_prices(when), "web_searches_kcount", None)
        return to_nano(rate / 1000) if isinstance(rate, Decimal) else None

    def _variants(self, tier: str, when: datetime) -> list[PriceVariant]:
        """Returns the listed prices of a service tier that hold at a time."""
        named = _context(tier).items()
        return [
            each
            for each in self.model.price_variants or ()
            if each.when.items() <= named and (not each.constraint or each.constraint.active(when))
        ]


def _context(tier: str) -> dict[str, str]:
    """Names a service tier in each of the ways that sellers do."""
    return dict.fromkeys(("speed", "service_tier", "processing"), tier)


class _Band(NamedTuple):
    """The price of a request and of each token, while the prompt's length is within some range."""

    request: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int


_BANDS: dict[tuple[int, ...], tuple[list[int], list[_Band]]] = {}
"""By the ids of a `ModelPrice` and its variants, which cannot be hashed and last as long as the process."""


def _bands_of(price: ModelPrice) -> tuple[list[int], list[_Band]]:
    """Returns the lengths of prompt above which a rate changes, and the rates below, between and above them."""
    tiered = [rate for rate in vars(price).values() if isinstance(rate, TieredPrices)]
    starts = sorted({tier.start for rate in tiered for tier in rate.tiers})
    return starts, [_band_at(price, start + 1) for start in (-1, *starts)]


def _band_at(price: ModelPrice, prompt: int) -> _Band:
    """Derives the rates for one length of prompt. genai-prices is too slow to ask for each request."""

    def total(more: int = 0, **kinds: int) -> int:
        usd = price.calc_price(genai_prices.Usage(input_tokens=prompt + more, **kinds))["total_price"]
        return to_nano(usd * 10**FINER_DIGITS)

    least = total()
    fresh = total(1) - least
    return _Band(
        request=least - fresh * prompt,
        input=fresh,
        output=total(output_tokens=1) - least,
        cache_read=total(1, cache_read_tokens=1) - least,
        cache_write=total(1, cache_write_tokens=1) - least,
        cache_write_1h=total(1, cache_write_tokens=1, cache_write_1h_tokens=1) - least,
    )


def _by_plain_name() -> dict[str, list[Listing]]:
    """Indexes the listings that charge for output by the last part of their names: makers first, then gateways."""
    index: dict[str, list[Listing]] = {}
    now = datetime.now(UTC)
    for seller in sorted(providers, key=lambda each: (not each.model_match, each.id != WIDEST_GATEWAY)):
        for model in seller.models:
            if getattr(model.get_prices(now), "output_mtok", None):
                index.setdefault(plain_name(model.id.rpartition("/")[2]), []).append(Listing(seller, model))
    return index


_INDEX = _by_plain_name()


@lru_cache(CACHED)
def at_provider(provider: str, model: str) -> Listing | None:
    """Returns the provider's own price. Its name is the user's choice, so it may mean nothing here."""
    name = provider.strip().lower()
    sellers = [each for each in providers if each.id == name] or [
        each for each in providers if each.provider_match and each.provider_match.is_match(name)
    ]
    for spelling in spellings(model) if sellers else ():
        if found := sellers[0].find_model(spelling, all_providers=providers):
            return Listing(sellers[0], found, any(found is each for each in sellers[0].models))
        if own := [each for each in _INDEX.get(plain_name(spelling), ()) if each.seller is sellers[0]]:
            return own[0]
    return None


@lru_cache(CACHED)
def anywhere(model: str) -> Listing | None:
    """Returns the maker's price, or else that of some gateway."""
    for spelling in spellings(model):
        for maker in providers:
            if maker.model_match and maker.model_match.is_match(spelling) and (found := maker.find_model(spelling)):
                return Listing(maker, found)
        if listed := _INDEX.get(plain_name(spelling)):
            return listed[0]
    return None


def newest_of(family: frozenset[str]) -> Listing | None:
    """Returns the listing of a family's highest version: a maker's if there is one, or else a gateway's."""
    members = [listed[0] for listed in _INDEX.values() if family and family_of(listed[0].model.id).name == family]
    return max(
        members, key=lambda each: (bool(each.seller.model_match), family_of(each.model.id).version), default=None
    )
