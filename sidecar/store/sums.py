"""Sums that are kept beside the rows, so that a report does not read every record."""

from collections.abc import Callable

from sidecar.store.sql import Db

FORMAT_2: tuple[str | Callable[[Db], None], ...] = ()
