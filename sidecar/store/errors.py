"""Defines the errors that a store raises, whichever database holds it."""

from sidecar.errors import SidecarError


class StoreError(SidecarError):
    """The store cannot be used just now. `cause` says why and what to do, without saying where the store is."""

    def __init__(self, location: object, cause: str, *, damaged: bool = False) -> None:
        super().__init__(f"{location}: {cause}")
        self.cause, self.damaged = cause, damaged


class RefusedError(StoreError):
    """The database is there, and does not let this login in."""


class MalformedError(Exception):
    """Damage that the database's own statements do not fail on. The store turns it into a StoreError."""
