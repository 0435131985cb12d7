"""Creates and upgrades the store's tables in the connection's current schema."""

from sidecar.errors import SidecarError
from sidecar.store import schema
from sidecar.store.postgres.connection import Connection

OLDEST_SERVER = 14
"""The first with `idle_session_timeout`, which ends a frozen daemon's lease."""
FENCED = "SC001"
OWN_TABLE = "store_format"

_ONLY_HERE = (
    f"CREATE TABLE {OWN_TABLE} (version INTEGER NOT NULL, outside_commits INTEGER NOT NULL)",
    f"INSERT INTO {OWN_TABLE} (version, outside_commits) VALUES (0, 0)",
    # The row stays locked until the commit, so a new lease begins either after it or in its stead.
    f"""CREATE FUNCTION check_fence(lease bigint, held bigint) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        PERFORM FROM prefixes WHERE id = lease AND fence = held FOR SHARE;
        IF NOT FOUND THEN RAISE 'another daemon has taken over' USING ERRCODE = '{FENCED}'; END IF;
    END $$""",
)


def format_of(db: Connection, location: str) -> int:
    """Returns the store's format, or 0 if there is no store yet. Raises if the server or store cannot be used."""
    info = db.raw.info
    if info.server_version // 10_000 < OLDEST_SERVER:
        raise SidecarError(f"{location}: the store needs PostgreSQL {OLDEST_SERVER} or later")
    if info.parameter_status("server_encoding") != "UTF8":
        raise SidecarError(f"{location}: the database's encoding is not UTF8; create it with --encoding UTF8")
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
    if not db.execute(exists, (OWN_TABLE,)).fetchone():
        return 0
    version = int(db.execute(f"SELECT version FROM {OWN_TABLE}").fetchone()[0])
    if version > (known := len(schema.FORMATS)):
        raise SidecarError(
            f"{location}: the store has format {version}, from a newer dsh-sidecar; this one knows up to {known}. "
            "It was left as it is. Upgrade dsh-sidecar."
        )
    return version


def bring_up_to_date(db: Connection, location: str) -> None:
    if format_of(db, location) == len(schema.FORMATS):
        return
    with db.transaction():
        db.execute("SET LOCAL lock_timeout = 0")
        db.execute("SELECT pg_advisory_xact_lock(hashtext('dsh-sidecar ' || current_schema()))")
        found = format_of(db, location)  # again: another program may have been first
        if not found:
            if db.execute("SELECT 1 FROM pg_tables WHERE schemaname = current_schema()").fetchone():
                raise SidecarError(
                    f"{location}: this database holds another program's tables; it was left as it is. "
                    "Give the store a database or a schema of its own."
                )
            for statement in _ONLY_HERE:
                db.execute(statement)
        for steps in schema.FORMATS[found:]:
            for step in steps:
                db.execute(step) if isinstance(step, str) else step(db)
        db.execute(f"UPDATE {OWN_TABLE} SET version = ?", (len(schema.FORMATS),))
