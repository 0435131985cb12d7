"""The share of the paid models in dsh's own catalogue that have a price, and how near that is to the catalogue's."""

import json
import re
from importlib.resources import files

from policies.events import Usage
from sidecar.engine.prices import Tariff
from sidecar.settings.schema import Prices

USAGE = Usage(input=10_000, output=2000)
PEAK_MS = 1_796_176_800_000  # 2026-12-02 02:00 UTC


def catalogue():
    """By provider and model: the rates. dsh's runtime holds them as JSON, each under a key `chat:MODEL`."""
    programs = (files("deepseek_harness_runtime") / "runtime").iterdir()
    packed = max(programs, key=lambda file: file.stat().st_size).read_bytes()
    starts = (found.end() for found in re.finditer(rb'"chat:[^"]+":(?=\{)', packed))
    entries = (json.JSONDecoder().raw_decode(packed[at : at + 8000].decode(errors="replace"))[0] for at in starts)
    return {(entry["provider"], entry["id"]): entry["cost"] for entry in entries}


def main():
    tariff, ratios = Tariff(Prices()), []
    paid = {name: rates for name, rates in catalogue().items() if rates["input"] > 0 or rates["output"] > 0}
    for (provider, model), rates in paid.items():
        if (cost := tariff.cost(provider, model, USAGE, PEAK_MS)) is not None:
            ratios.append(cost / 1000 / (USAGE.input * rates["input"] + USAGE.output * rates["output"]))
    print(f"  priced: {len(ratios):,} of {len(paid):,} ({len(ratios) / len(paid):.1%})")
    print(f"  within 25% of the catalogue's price: {sum(0.75 <= ratio <= 1.25 for ratio in ratios):,}")
    print(
        f"  below half of it: {sum(ratio < 0.5 for ratio in ratios)}; above twice: {sum(ratio > 2 for ratio in ratios)}"
    )
