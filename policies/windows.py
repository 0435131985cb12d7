"""Follows a subscription's usage windows from one reading to the next: their use, their pace and each reply's share."""

from typing import Annotated

from msgspec import Meta, Struct

from policies.facts import DAY_MS, HOUR_MS

FIVE_HOUR, WEEK = "five_hour", "week"
NAMES = {5 * HOUR_MS: FIVE_HOUR, 7 * DAY_MS: WEEK}
MAX_LENGTH_MS = 32 * DAY_MS
MAX_PERCENT = 200
"""Paid overage takes a window a little past 100. Far more than that is a figure in the wrong unit."""
SAME_RESET_MS = 600_000
"""A provider may work out the reset afresh for each reply."""
SHARE_GAP_MS = 900_000
"""A rise over a longer time than this may be the owner's work elsewhere, and is no reply's share."""
REORDERED_PERCENT = 5
"""A fall of up to this much is a reply that another has overtaken. A larger one is a new plan or an early reset."""
PACE_MS = HOUR_MS
SAMPLE_MS = 300_000
PACE_POINTS = 2
"""Readings come in whole points, so a smaller rise says nothing of the pace until two samples' time has passed."""


class Reading(Struct, frozen=True, gc=False):
    """What one reply said of one window."""

    length_ms: int
    used_percent: float
    resets_at: int
    limit: Annotated[str, Meta(max_length=64)] = ""
    """The provider's name for a limit beside the general one, such as one model's own week."""

    @property
    def name(self) -> str:
        length = NAMES.get(self.length_ms) or f"{self.length_ms // 60_000}_minute"
        return f"{length}:{self.limit}" if self.limit else length

    def is_plausible(self, at: int) -> bool:
        """Whether a true reading could say this at that time."""
        resets_in_time = at < self.resets_at <= at + self.length_ms + HOUR_MS
        return 60_000 <= self.length_ms <= MAX_LENGTH_MS and 0 <= self.used_percent <= MAX_PERCENT and resets_in_time


class Window(Struct, frozen=True, gc=False, omit_defaults=True):
    """The last reading of one window."""

    name: str = ""
    """`five_hour`, `week` or `N_minute`, with `:NAME` after it for a limit beside the general one."""
    used_percent: float = 0
    resets_at: int = 0
    read_at: int = 0
    provider: str = ""
    model: str = ""
    """For a limit beside the general one, the model whose reply told of it. It binds no other."""
    peak: float = 0
    """The use that has been shared out among replies."""
    samples: tuple[tuple[int, float], ...] = ()
    """The time and use of some readings of the last hour, oldest first."""

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    def runs_out_at(self, now: int) -> int | None:
        """Returns when it will be used up at the last hour's pace. None if that is not known, or after its reset."""
        since, used = next((sample for sample in self.samples if now - sample[0] <= PACE_MS), (now, 0))
        rise, ms = self.used_percent - used, now - since
        if ms <= 0 or rise <= 0 or self.used_percent >= 100 or (rise < PACE_POINTS and ms < 2 * SAMPLE_MS):
            return None
        at = now + round((100 - self.used_percent) / rise * max(ms, SAMPLE_MS))  # a few seconds set no pace
        return at if at < self.resets_at else None


def follow(last: Window | None, reading: Reading, at: int, provider: str, model: str) -> tuple[Window, float]:
    """Returns the window after a reading, and how many points of it the reply took."""
    used, peak, taken = float(reading.used_percent), float(reading.used_percent), 0.0
    samples: tuple[tuple[int, float], ...] = ()
    if last and last.provider == provider:
        if last.resets_at <= at:
            taken = used
        elif abs(last.resets_at - reading.resets_at) <= SAME_RESET_MS and last.peak - used <= REORDERED_PERCENT:
            peak, taken = max(used, last.peak), max(0, used - last.peak)
            samples = tuple(sample for sample in last.samples if 0 <= at - sample[0] <= PACE_MS)
        if at - last.read_at > SHARE_GAP_MS:
            taken = 0
    if not samples or at - samples[-1][0] >= SAMPLE_MS:
        samples += ((at, used),)
    bound_to = model if reading.limit else ""
    return Window(reading.name, used, reading.resets_at, at, provider, bound_to, peak, samples), round(taken, 2)


def title(name: str) -> str:
    """Spells a window's name for a person, as `five-hour` or `weekly (NAME)`."""
    kind, _, limit = name.partition(":")
    spelled = "weekly" if kind == WEEK else kind.replace("_", "-")
    return f"{spelled} ({limit})" if limit else spelled


def percent(points: float) -> str:
    return f"{round(points, 1):g}%"
