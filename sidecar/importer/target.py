"""The store that an import writes to. A daemon may be using it, so the import writes in short steps."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeVar

from sidecar.store import Store

R = TypeVar("R")

STEP_ROWS = 100

Result = Literal["new", "updated", "mended", "present", "metered", "repeated", "copied", "expired", "future"]
"""`present`: imported before. `metered`: the sidecar has its own record. `expired`: retention would prune it.
`copied`: a fork has it from its original. `mended`: the sidecar's own record was short."""


@dataclass
class Counts:
    results: Counter[Result] = field(default_factory=Counter)
    oldest: int | None = None
    """The time of the oldest that expired."""

    def expire(self, at: int) -> Result:
        self.oldest = at if self.oldest is None else min(self.oldest, at)
        return "expired"


@dataclass
class Target:
    store: Store
    host: str
    now: int
    kept_since: int
    dry_run: bool
    estimates_unpriced: bool = True
    """A model with no price is charged an estimate."""
    _next_step_at: float = 0

    def take(self, items: Iterable[R], add: Callable[[R], Result], counts: Counts) -> None:
        items = iter(items)
        while step := list(islice(items, STEP_ROWS)):
            with self.step():
                counts.results.update(map(add, step))

    @contextmanager
    def step(self) -> Iterator[None]:
        """Opens a transaction. The daemon cannot decide meanwhile, so each step leaves it as much time as it took."""
        if self.dry_run:
            yield
            return
        time.sleep(max(0, self._next_step_at - time.monotonic()))
        with self.store.transaction():
            started = time.monotonic()
            yield
        self._next_step_at = 2 * time.monotonic() - started
