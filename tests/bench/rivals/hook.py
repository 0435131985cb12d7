"""A command hook: started for each call, it keeps the change budget in SQLite and prints why it denies, if it does."""

import json
import sqlite3
import sys

call = json.load(sys.stdin)
db = sqlite3.connect(sys.argv[1])
db.execute("PRAGMA journal_mode = WAL")
db.execute("PRAGMA synchronous = NORMAL")
db.execute("CREATE TABLE IF NOT EXISTS changes (turn TEXT, path TEXT, bytes INTEGER)")
if call["tool"] in ("write", "edit"):
    args = call["args"]
    text = args.get("content", args.get("new_string", ""))
    db.execute("INSERT INTO changes VALUES (?, ?, ?)", (call["turn"], args["file_path"], len(text.encode())))
    used = db.execute("SELECT count(DISTINCT path), count(*), sum(bytes) FROM changes WHERE turn = ?", (call["turn"],))
    if any(reach > limit for reach, limit in zip(used.fetchone(), (12, 24, 262_144), strict=True)):
        print("over budget")
    else:
        db.commit()
