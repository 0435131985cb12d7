"""The share of the paid models in dsh's own catalogue that have a price, and how near that is to the catalogue's."""

import json
import re
from importlib.resources import files

from sidecar.engine.prices import Tariff
from sidecar.protocol import wire
from sidecar.settings.schema import Prices

INPUT, OUTPUT = 10_000, 2000
PEAK_MS = 1_796_176_800_000  # 2026-12-02 02:00 UTC


def catalogue():
    """By provider and model: the rates. dsh's runtime holds them as JSON, each under a key `chat:MODEL`."""
    programs = (files("deepseek_harness_runtime") / "runtime").iterdir()
    packed = max(programs, key=lambda file: file.stat().st_size).read_bytes()
    starts = (found.end() for found in re.finditer(rb'"chat:[^"]+":(?=\{)', packed))
    entries = (json.JSONDecoder().raw_decode(packed[at : at + 8000].decode(errors="replace"))[0] for at in starts)
    return {(entry["provider"], entry["id"]): entry["cost"] for entry in entries}


def main():
    tariff, ratios = Tariff(Prices()), {"the provider's own price": [], "another's price": [], "no listed price": []}
    paid = {name: rates for name, rates in catalogue().items() if rates["input"] > 0 or rates["output"] > 0}
    for (provider, model), rates in paid.items():
        done = wire.ModelDone(
            session="s", turn=1, at=PEAK_MS, mono=0, model=model, provider=provider, input=INPUT, output=OUTPUT
        )
        cost, estimated = tariff.cost(done)
        basis = list(ratios)[estimated + (tariff.cost(done, guess=False).nano is None)]
        ratios[basis].append(cost / 1000 / (INPUT * rates["input"] + OUTPUT * rates["output"]))
    for basis, own in ratios.items():
        near, low, high = sum(0.75 <= r <= 1.25 for r in own), sum(r < 0.5 for r in own), sum(r > 2 for r in own)
        print(f"  {basis}: {len(own):,} of {len(paid):,}; within 25%: {near:,}; below half: {low}; above twice: {high}")
