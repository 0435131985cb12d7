"""Opens the store's SQLite file. One from a newer version, or a damaged one, is refused and left as it is."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.store import schema
from sidecar.store.errors import MalformedError, StoreError

CHECKED_BYTES = 32 << 20
"""Reading all of a larger store would hold up a restart. Its damage shows when the page is needed."""

Connection = sqlite3.Connection


def open_to_write(path: Path, *, check: bool = False) -> Connection:
    """Creates or upgrades the store as needed. `check` looks for damage first."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # closing any descriptor of an open store would drop this process's locks on it
        _create_private(path)  # SQLite gives its side files the same mode
    with closing(_connect(path, "ro")) as probe:
        found = _format_of(probe, path)
        if check and path.stat().st_size <= CHECKED_BYTES:
            check_pages(probe)
        if 0 < found < len(schema.FORMATS):
            back_up(probe, backup_of(path, found))
    for suffix in ("", "-wal", "-shm"):  # a restored backup has the mode of whatever copied it
        with suppress(OSError):
            Path(f"{path}{suffix}").chmod(0o600)
    db = _connect(path, "rw")
    db.execute("PRAGMA journal_mode = WAL")
    # A commit survives a killed process. A power cut can take the last ones, but cannot damage the store.
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA wal_autocheckpoint = 16000")  # pages; a backstop for `checkpoint`
    db.execute(f"PRAGMA journal_size_limit = {64 << 20}")
    if found < len(schema.FORMATS):
        _upgrade(db, path)
    db.execute("SELECT count(*) FROM sqlite_master")  # the first read creates the side files
    return db


def open_empty() -> Connection:
    _upgrade(db := sqlite3.connect("", isolation_level=None), Path())
    return db


def open_to_read(path: Path) -> Connection:
    """Opens the store without changing it. An older or missing one is read through a temporary copy."""
    copy = sqlite3.connect("", isolation_level=None)
    if path.exists():
        db = _connect(path, "ro")
        if (found := _format_of(db, path)) == len(schema.FORMATS):
            copy.close()
            return db
        with closing(db):
            if found:
                db.backup(copy)
    _upgrade(copy, path)
    return copy


def backup_of(path: Path, version: int) -> Path:
    return path.with_name(f"{path.name}.format-{version}.bak")


def check_pages(db: Connection) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise MalformedError("a page is malformed")


def checkpoint(path: Path) -> None:
    """Moves the log's commits into the store. It waits for the disk, so run it on a thread. It holds up no writer."""
    with explained(path), closing(_connect(path, "rw")) as db:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def transaction(db: Connection) -> AbstractContextManager[object]:
    db.execute("BEGIN IMMEDIATE")
    return db


FAULTS = (sqlite3.Error, MalformedError)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        raise explain(path, error) from error


def explain(path: Path, error: BaseException) -> StoreError:
    code = sqlite3.SQLITE_CORRUPT if isinstance(error, MalformedError) else getattr(error, "sqlite_errorcode", 0) & 0xFF
    match code:
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            remedy = "restore a backup, or move it away to start anew"
            return StoreError(path, f"the store is damaged ({error}) and was left as it is; {remedy}", damaged=True)
        case sqlite3.SQLITE_FULL:
            cause = "the store's disk is full; free some space"
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            cause = "the store is locked by another program; close it"
        case sqlite3.SQLITE_IOERR:
            cause = f"the store cannot be read or written ({error}); check that its disk is not full or failing"
        case _:
            cause = f"the store cannot be used ({error})"
    return StoreError(path, cause)


def _create_private(path: Path) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))


def _connect(path: Path, mode: str) -> Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, isolation_level=None)


def _format_of(db: Connection, path: Path) -> int:
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != schema.APPLICATION_ID and (tables or version):
        raise SidecarError(f"{path}: this is another program's database; it was left as it is")
    if version > (known := len(schema.FORMATS)):
        raise SidecarError(
            f"{path}: the store has format {version}, from a newer dsh-sidecar; this one knows up to {known}. "
            "It was left as it is. Upgrade dsh-sidecar."
        )
    return int(version)


def back_up(db: Connection, backup: Path) -> None:
    """Copies the database to `backup`, which gets its name only once it is whole."""
    partial = backup.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    _create_private(partial)
    try:
        with closing(_connect(partial, "rw")) as copy:
            db.backup(copy)
        partial.replace(backup)
    finally:
        partial.unlink(missing_ok=True)


def _upgrade(db: Connection, path: Path) -> None:
    with transaction(db):
        for steps in schema.FORMATS[_format_of(db, path) :]:  # read again: another program may have been first
            for step in steps:
                db.execute(step) if isinstance(step, str) else step(db)
        db.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(schema.FORMATS)}")
