"""Runs a harness's own session logs through the engine. docs/reports.md says what a log can and cannot tell.

The harness's `LogReader` turns its logs into the events that its bridge would have sent. `timeline` sorts all sessions'
events by time, `run` has the engine decide them, and `summary` prints that.
"""
