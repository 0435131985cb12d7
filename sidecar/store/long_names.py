"""Shortens long project paths for use as index keys. PostgreSQL indexes no value above 2,704 bytes.

A path may have 16,384. It is shortened in both databases alike, and the records keep it whole.
"""

import json
from hashlib import sha256

from sidecar.store.database import Db

LONGEST = 480
"""In bytes. In a key of the sums, that leaves room for a host, and for a harness and a model of 1,024 bytes each."""


def indexed(project: str) -> str:
    """Returns a short path as it is, and a long one's start and digest, which is longer than any short path."""
    encoded = _utf8(project)
    if len(encoded) <= LONGEST:
        return project
    digest = sha256(encoded).hexdigest()
    room = LONGEST + 1 - len(digest)
    start = encoded[:room].decode(errors="ignore")
    return start + "~" * (room - len(_utf8(start))) + digest


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def whole_project(db: Db, name: str) -> str:
    """Undoes `indexed`, for a project that has a record."""
    statement = "SELECT record FROM turns WHERE project = ? LIMIT 1"
    if len(_utf8(name)) > LONGEST and (row := db.execute(statement, (name,)).fetchone()):
        return str(json.loads(row[0])["project"])
    return name


def _shorten_format_1(db: Db) -> None:
    maybe_long = "SELECT id, project FROM turns WHERE 4 * length(project) > ?"  # it counts characters
    for number, project in db.execute(maybe_long, (LONGEST,)).fetchall():
        db.execute("UPDATE turns SET project = ? WHERE id = ?", (indexed(project), number))
    for (key,) in db.execute("SELECT key FROM state WHERE key > 'project/' AND key < 'project0'").fetchall():
        scope, host, project = key.split("/", 2)
        db.execute("UPDATE state SET key = ? WHERE key = ?", (f"{scope}/{host}/{indexed(project)}", key))


FORMAT_2 = (_shorten_format_1,)
