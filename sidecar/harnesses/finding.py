from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """One line of `sidecar doctor --json`. A warning or a failure has a remedy."""

    check: Literal["settings", "store", "broker", "daemon", "bridge", "dsh", "plugins", "round_trip"]
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    remedy: str = ""
