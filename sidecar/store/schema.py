"""Lists the store's formats. Each is a list of steps from the one before, and a released one never changes."""

from collections.abc import Callable

from sidecar.store import format_2, format_3
from sidecar.store.database import Db

APPLICATION_ID = int.from_bytes(b"dshs")

Step = str | Callable[[Db], None]
"""One statement, or a function for what SQL cannot do. All the steps of an upgrade share one transaction."""

FORMAT_1: tuple[Step, ...] = (
    "CREATE TABLE state (key TEXT NOT NULL UNIQUE, value BLOB NOT NULL, touched INTEGER NOT NULL)",
    """CREATE TABLE running (
        host TEXT NOT NULL, session TEXT NOT NULL, bridge TEXT NOT NULL, PRIMARY KEY (host, session)
    ) WITHOUT ROWID""",
    """CREATE TABLE turns (
        id INTEGER PRIMARY KEY,
        host TEXT NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL, started INTEGER NOT NULL,
        at INTEGER NOT NULL, project TEXT NOT NULL,
        total_ms INTEGER NOT NULL, model_ms INTEGER NOT NULL, tool_ms INTEGER NOT NULL,
        tool_calls INTEGER NOT NULL, blocked INTEGER NOT NULL, tokens INTEGER NOT NULL, cost INTEGER,
        record TEXT NOT NULL,
        UNIQUE (session, turn, host, started)
    )""",
    "CREATE INDEX turns_by_time ON turns (at, tool_calls)",
    "CREATE INDEX turns_by_host ON turns (host, at)",
    "CREATE INDEX turns_by_project ON turns (project, at)",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at INTEGER NOT NULL, host TEXT NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL, project TEXT NOT NULL,
        call_id TEXT, tool TEXT, policy TEXT NOT NULL, command TEXT NOT NULL, text TEXT NOT NULL,
        figures TEXT NOT NULL, settings TEXT NOT NULL, status TEXT NOT NULL
    )""",
    "CREATE INDEX decisions_by_time ON decisions (at)",
    "CREATE INDEX decisions_by_turn ON decisions (session, turn)",
    """CREATE TABLE advice (
        id INTEGER PRIMARY KEY,
        at INTEGER NOT NULL, kind TEXT NOT NULL, decision TEXT NOT NULL, until INTEGER NOT NULL,
        session TEXT NOT NULL, turn INTEGER NOT NULL, note TEXT NOT NULL
    )""",
    "CREATE INDEX advice_by_kind ON advice (kind, at)",
)

FORMATS: tuple[tuple[Step, ...], ...] = (FORMAT_1, format_2.STEPS, format_3.STEPS)
