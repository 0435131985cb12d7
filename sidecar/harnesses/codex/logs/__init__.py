"""Reads Codex's transcripts as the events that the gateway would have sent.

`entries` decodes a line, `calls` names a call as a hook would, and `transcript` turns entries into events.
The live adapter follows a transcript through `tail`, and decodes it with the same `entries`.
"""
