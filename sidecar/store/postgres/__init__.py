"""Keeps the store in PostgreSQL. Importing this package needs the extra `postgres`."""

from sidecar.store.postgres.lease import Leased
from sidecar.store.postgres.server import Postgres

__all__ = ["Leased", "Postgres"]
