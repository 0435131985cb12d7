"""Stores policy state, turn records, decisions and advice. All SQL is here. docs/operations.md has the format."""

from sidecar.store.errors import StoreError
from sidecar.store.store import Changes, Store

__all__ = ["Changes", "Store", "StoreError"]
