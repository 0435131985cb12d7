"""PostgreSQL indexes no value above 2,704 bytes, and a project's path may have 16,384.

So a long name stands shortened wherever it is indexed, in either database. The records keep it whole.
"""

import json
from hashlib import sha256

from sidecar.store.sql import Db

LONGEST = 480
"""In characters, of up to four bytes each. That leaves room for the longest prefix and host."""


def indexed(name: str) -> str:
    """A long name's start and digest. That is one character above `LONGEST`, and so is no other name's."""
    if len(name) <= LONGEST:
        return name
    digest = sha256(name.encode()).hexdigest()
    return name[: LONGEST + 1 - len(digest)] + digest


def whole_project(db: Db, name: str) -> str:
    """Undoes `indexed`, for a project that has a record."""
    statement = "SELECT record FROM turns WHERE project = ? LIMIT 1"
    if len(name) > LONGEST and (row := db.execute(statement, (name,)).fetchone()):
        return str(json.loads(row[0])["project"])
    return name


def _shorten_format_1(db: Db) -> None:
    for number, project in db.execute("SELECT id, project FROM turns WHERE length(project) > ?", (LONGEST,)).fetchall():
        db.execute("UPDATE turns SET project = ? WHERE id = ?", (indexed(project), number))
    for (key,) in db.execute("SELECT key FROM state WHERE key > 'project/' AND key < 'project0'").fetchall():
        scope, host, project = key.split("/", 2)
        db.execute("UPDATE state SET key = ? WHERE key = ?", (f"{scope}/{host}/{indexed(project)}", key))


FORMAT_2 = (_shorten_format_1,)
