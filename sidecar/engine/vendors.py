"""Finds a model in the price lists of genai-prices. Importing this takes 0.3 s and 20 MiB, so it is put off."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import genai_prices
from genai_prices.data import providers
from genai_prices.types import ModelInfo, Provider

from policies.events import Usage
from policies.units import to_nano
from sidecar.engine.spellings import plain_name, spellings

CACHED = 1024
WIDEST_GATEWAY = "openrouter"


class Listing(NamedTuple):
    """One model in one seller's list."""

    seller: Provider
    model: ModelInfo

    def cost(self, usage: Usage, cache_write_1h: int, when: datetime) -> int:
        counted = genai_prices.Usage(
            input_tokens=usage.input + usage.cache_read + usage.cache_write,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=cache_write_1h,
            output_tokens=usage.output,
        )
        return to_nano(self.model.calc_price(counted, self.seller, genai_request_timestamp=when).total_price)


def _by_plain_name() -> dict[str, list[Listing]]:
    """The listings that charge for output, under the last part of their names: makers first, then gateways."""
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
    """The provider's own price. Its name is the user's choice, so it may mean nothing here."""
    name = provider.strip().lower()
    sellers = [each for each in providers if each.id == name] or [
        each for each in providers if each.provider_match and each.provider_match.is_match(name)
    ]
    for spelling in spellings(model) if sellers else ():
        if found := sellers[0].find_model(spelling, all_providers=providers):
            return Listing(sellers[0], found)
        if own := [each for each in _INDEX.get(plain_name(spelling), ()) if each.seller is sellers[0]]:
            return own[0]
    return None


@lru_cache(CACHED)
def anywhere(model: str) -> Listing | None:
    """The maker's price, or else that of some gateway."""
    for spelling in spellings(model):
        for maker in providers:
            if maker.model_match and maker.model_match.is_match(spelling) and (found := maker.find_model(spelling)):
                return Listing(maker, found)
        if listed := _INDEX.get(plain_name(spelling)):
            return listed[0]
    return None
