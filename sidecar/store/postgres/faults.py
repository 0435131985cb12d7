"""Says what an error of PostgreSQL means for the store, and what to do."""

import psycopg
from psycopg import errors

from sidecar.errors import SidecarError
from sidecar.store.errors import MalformedError, RefusedError, StoreError

FAULTS = (psycopg.Error, MalformedError)
REFUSALS = ("authentication failed", "no password supplied", "does not exist", "pg_hba.conf", "permission denied")
"""A failed connection has no error code, only the server's words."""
UNSTORABLE = ("22", "54")
"""The classes of codes for a value out of range and one past a limit. Trying again would not help."""


def explain(location: str, error: BaseException) -> SidecarError:
    code = getattr(error, "sqlstate", None) or ""
    said = " ".join(str(error).partition("\n")[0].split())
    if isinstance(error, MalformedError | errors.DataCorrupted | errors.IndexCorrupted):
        return StoreError(location, f"the store is damaged ({said}); restore a backup", damaged=True)
    if code.startswith(UNSTORABLE):
        return SidecarError(f"{location}: the database cannot hold this value ({said})")
    match error:
        case errors.DiskFull():
            cause = "the database's disk is full; free some space"
        case errors.LockNotAvailable():
            cause = "the store is locked by another program; close it"
        case errors.InsufficientPrivilege() | errors.ReadOnlySqlTransaction() | errors.InvalidSchemaName():
            cause = f"this role may not do that ({said}); grant it the right, or name another in [store] url"
        case psycopg.OperationalError() if not code and (refusal := _refusal_in(str(error))):
            return RefusedError(
                location, f"the database refused the login ({refusal}); check [store] url and password_file"
            )
        case psycopg.OperationalError() | errors.IdleInTransactionSessionTimeout():
            cause = f"the database is away ({said}); check that it runs and can be reached"
        case _:
            cause = f"the store cannot be used ({said})"
    return StoreError(location, cause)


def _refusal_in(text: str) -> str:
    """Finds a refused login in an error's text, which has a line for each address that was tried."""
    line = next((line for line in text.splitlines() if any(words in line for words in REFUSALS)), "")
    return " ".join(line.rpartition("FATAL: ")[2].split())
