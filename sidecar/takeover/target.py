"""Writes into a store that a daemon may be using."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeVar

from sidecar.store import Store

R = TypeVar("R")

STEP_ROWS = 100

Result = Literal["new", "updated", "present", "metered", "repeated", "expired"]
"""`present`: imported before. `metered`: the sidecar has its own record. `expired`: retention would prune it."""


@dataclass
class Counts:
    results: Counter[Result] = field(default_factory=Counter)
    oldest: int | None = None
    """The time of the oldest that expired."""

    def expire(self, at: int) -> Result:
        self.oldest = at if self.oldest is None else min(self.oldest, at)
        return "expired"


@dataclass(frozen=True)
class Target:
    store: Store
    host: str
    now: int
    kept_since: int
    dry_run: bool

    def take(self, items: Iterable[R], add: Callable[[R], Result], counts: Counts) -> None:
        """The daemon cannot decide while we hold the lock, so each step is short and leaves it as long again."""
        items = iter(items)
        while step := list(islice(items, STEP_ROWS)):
            with nullcontext() if self.dry_run else self.store.transaction():
                started = time.monotonic()
                counts.results.update(map(add, step))
            if not self.dry_run:
                time.sleep(time.monotonic() - started)
