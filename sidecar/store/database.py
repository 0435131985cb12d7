"""Opens the store. One from a newer version, or a damaged one, is refused and left as it is."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.store.schema import APPLICATION_ID, STEPS, VERSION

CHECKED_BYTES = 32 << 20
"""Reading all of a larger store would hold up a restart. Its damage shows when the page is needed."""

Db = sqlite3.Connection


class DamageError(sqlite3.DatabaseError):
    """Damage that SQLite's own statements do not fail on."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def open_store(path: Path, *, check: bool = False) -> Db:
    """For writing. Creates or migrates the store as needed. `check` looks for damage first."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # closing any descriptor of an open store would drop this process's locks on it
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))  # SQLite gives its side files the same mode
    with explained(path):
        with closing(_connect(path, "ro")) as probe:
            version = _version(probe, path)
            small = path.stat().st_size <= CHECKED_BYTES
            if check and small and probe.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise DamageError("a page is malformed")
        for suffix in ("", "-wal", "-shm"):  # a restored backup has the mode of whatever copied it
            with suppress(OSError):
                Path(f"{path}{suffix}").chmod(0o600)
        db = _connect(path, "rw")
        db.execute("PRAGMA journal_mode = WAL")
        # A commit survives a killed process. A power cut can take the last ones, but cannot damage the store.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA wal_autocheckpoint = 16000")  # pages; a backstop for `checkpoint`
        db.execute(f"PRAGMA journal_size_limit = {64 << 20}")
        if version < VERSION:
            _migrate(db, path)
    return db


def open_reader(path: Path) -> Db:
    """For reading, whether or not the daemon runs. A store that does not exist yet reads as an empty one."""
    with explained(path):
        if path.exists():
            db = _connect(path, "ro")
            if _version(db, path):
                return db
            db.close()
        db = sqlite3.connect(":memory:", isolation_level=None)
        _migrate(db, path)
    return db


def checkpoint(path: Path) -> None:
    """Moves the log's commits into the store. It waits for the disk, so run it on a thread. It holds up no writer."""
    with explained(path), closing(_connect(path, "rw")) as db:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def transaction(db: Db) -> AbstractContextManager[Db]:
    db.execute("BEGIN IMMEDIATE")
    return db


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise SidecarError(f"{path}: {explain(error)}") from error


def is_damage(error: sqlite3.Error) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def explain(error: sqlite3.Error) -> str:
    if is_damage(error):
        return f"the store is damaged ({error}) and was left as it is; restore a backup, or move it away to start anew"
    match _code(error):
        case sqlite3.SQLITE_FULL:
            return "the store's disk is full; free some space"
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return "the store is locked by another program; close it"
        case sqlite3.SQLITE_IOERR:
            return f"the store cannot be read or written ({error}); check that its disk is not full or failing"
    return f"the store cannot be used ({error})"


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect(path: Path, mode: str) -> Db:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, isolation_level=None)


def _version(db: Db, path: Path) -> int:
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (tables or version):
        raise SidecarError(f"{path}: this is another program's database; it was left as it is")
    if version > VERSION:
        raise SidecarError(
            f"{path}: the store has format {version}, from a newer dsh-sidecar; this one knows up to {VERSION}. "
            "It was left as it is. Upgrade dsh-sidecar."
        )
    return int(version)


def _migrate(db: Db, path: Path) -> None:
    with transaction(db):
        for step in STEPS[_version(db, path) :]:
            for statement in step.split(";"):  # `executescript` would commit first
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {VERSION}")
