"""The rates that are worked out from genai-prices give what that library gives."""

import random
from datetime import UTC, datetime

import genai_prices
from genai_prices.data import providers

from policies.events import Usage
from policies.units import to_nano
from sidecar.engine.vendors import Listing

PROMPTS = (0, 1, 31_999, 128_000, 128_001, 200_000, 200_001, 272_000, 272_001, 2_000_000)
TIMES = (datetime(2025, 1, 6, 3, tzinfo=UTC), datetime(2026, 12, 2, 18, tzinfo=UTC))


def test_every_listed_model_costs_what_the_library_says_on_both_sides_of_each_tier():
    chance = random.Random(1)
    listed = [(seller, model) for seller in providers for model in seller.models]
    for seller, model in listed:
        for prompt in PROMPTS if "Tier" in repr(model.prices) else chance.sample(PROMPTS, 2):
            hour, written, cached = sorted(chance.randint(0, prompt) for _ in range(3))
            output, when = chance.randrange(9000), chance.choice(TIMES)
            counted = genai_prices.Usage(
                input_tokens=prompt,
                cache_read_tokens=cached - written,
                cache_write_tokens=written,
                cache_write_1h_tokens=hour,
                output_tokens=output,
            )
            expected = to_nano(model.calc_price(counted, seller, genai_request_timestamp=when).total_price)
            usage = Usage(prompt - cached, output, cached - written, written)
            assert Listing(seller, model).cost(usage, hour, when, "") == (expected, False), (seller.id, model.id, usage)
