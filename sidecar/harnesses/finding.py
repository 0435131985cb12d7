"""The result of one of the doctor's checks."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """One line of `sidecar doctor --json`. A warning or a failure has a remedy."""

    check: str
    """`settings`, `store`, `broker`, `daemon`, `bridge`, `round_trip`, or a harness's own, such as its name."""
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    remedy: str = ""
