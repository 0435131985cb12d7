"""Small helpers: formats counts, durations and money, makes digests, and keeps dicts to a size."""

from decimal import Decimal
from hashlib import blake2b
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

NANO = 10**9


def digest(text: str, size: int = 7) -> int:
    """Returns a hash of `size` bytes. Stores hold these, so it must never change."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=size).digest())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(ms: int) -> str:
    """Formats a duration, as `340ms`, `1.2s` or `2m5s`."""
    if ms < 1000:
        return f"{ms}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes}m{seconds}s"


def to_usd(nano: int) -> Decimal:
    return Decimal(nano) / NANO


def to_nano(usd: Decimal) -> int:
    return round(usd * NANO)


def dollars(usd: Decimal | None) -> str:
    """Formats a sum of money, to the cent or to as many more places, up to six, as a small sum needs."""
    if usd is None:
        return "unknown"
    places = 2 if usd >= 1 else 4 if usd >= Decimal("0.001") else 6
    whole, _, fraction = f"{usd:.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"


def remember(entries: dict[K, V], key: K, value: V, limit: int) -> dict[K, V]:
    """Returns a copy with `key` as the newest entry, less the oldest if that makes more than `limit`."""
    copy = forget(entries, key)
    copy[key] = value
    if len(copy) > limit:
        del copy[next(iter(copy))]
    return copy


def forget(entries: dict[K, V], key: K) -> dict[K, V]:
    copy = entries.copy()
    copy.pop(key, None)
    return copy


def span(ms: int) -> str:
    """Formats a duration like `duration`, with hours."""
    if ms < 3_600_000:
        return duration(ms)
    hours, minutes = divmod(round(ms / 60_000), 60)
    return f"{hours}h{minutes}m"


def utc_time(at: int, now: int = 0) -> str:
    """Formats a time as `14:05 UTC`, rounded up to the minute."""
    hours, minutes = divmod(-(-at // 60_000) % 1440, 60)
    return f"{hours:02}:{minutes:02} UTC"
