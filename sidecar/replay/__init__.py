"""Runs dsh's own session logs through the engine. docs/replay.md says what a log can and cannot tell.

`files` reads the logs and `entries` decodes their lines. `transcript` turns those into the events that the bridge would
have sent. `timeline` sorts all sessions' events by time, `run` has the engine decide them, and `summary` prints that.
"""
