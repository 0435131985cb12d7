"""Finds the change budget that a person's past prompts would have passed, for `sidecar setup`."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import uvloop
from msgspec.structs import replace

from policies import budget
from sidecar.harnesses.harness import Harness
from sidecar.replay.progress import Progress
from sidecar.replay.run import replay
from sidecar.replay.timeline import Source, Timeline
from sidecar.replay.usage import Limits, Needs, tightest
from sidecar.settings import Settings
from sidecar.settings.bridge import bridge_settings
from sidecar.store import Store

FLOORS = Limits(max_files=100, max_mutations=400, max_bytes=4 << 20)
ROUNDED_UP_TO = Limits(max_files=10, max_mutations=10, max_bytes=1 << 20)
PROMPTS_PER_MISS = 1000


class Fit(NamedTuple):
    limits: Limits
    prompts: int
    """How many the logs held."""


def fit_budget(harnesses: Sequence[Harness], settings: Settings, progress: Progress) -> Fit:
    """Measures the prompts in the harnesses' logs. What cannot be read is left out in silence; the import names it."""
    counting = replace(settings.table(budget.POLICY), enabled=True, action="off")
    settings = replace(settings, policies=(budget.POLICY,), tables=settings.tables | {"budget": counting}, overrides=())
    with closing(Timeline(lambda path, problem: None)) as timeline:
        for harness in harnesses:
            if (reader := harness.log_reader()).has_logs():
                source = Source(reader, harness.traits, bridge_settings(settings, harness.traits).tools)
                timeline.add_all(source, reader.home, progress.show)
        if not timeline.length:
            return Fit(FLOORS, 0)
        with (
            TemporaryDirectory(prefix="sidecar-replay-") as scratch,
            Store.open_scratch(Path(scratch, "replay.db")) as store,
        ):
            reached = partial(progress.show, "Measuring past prompts", total=timeline.length)
            needs = uvloop.run(replay(store, settings, timeline, reached)).needs
    return Fit(limits_for(needs), needs.prompts)


def limits_for(needs: Needs) -> Limits:
    """Returns limits that all but one in a thousand prompts pass, none of them below its floor.

    A prompt may have several turns, and each that does not fit is taken for a prompt of its own, to be safe.
    """
    turns = needs.finished + needs.cut_short
    enough = turns.total() - needs.prompts // PROMPTS_PER_MISS
    if enough < 1:
        return FLOORS
    measures = zip(tightest(turns, enough), ROUNDED_UP_TO, FLOORS, strict=True)
    return Limits(*(max(floor, ceil(need / step) * step) for need, step, floor in measures))
