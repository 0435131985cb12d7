"""Reads dsh's session logs as the events that the bridge would have sent.

`files` finds the logs and reads their lines, `entries` decodes a line, and `transcript` turns entries into events.
`reader` puts the three together.
"""
