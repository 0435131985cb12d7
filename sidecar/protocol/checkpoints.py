"""Declares the `[checkpoints]` table, which the daemon reads and the agent's machine obeys."""

from typing import Annotated

from msgspec import Meta, Struct


class CheckpointSettings(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    max_file_mb: Annotated[float, Meta(gt=0, le=1024)] = 10
    keep_days: Annotated[int, Meta(ge=1, le=36500)] = 14
    max_disk_mb: Annotated[int, Meta(ge=1, le=10_000_000)] = 2048
