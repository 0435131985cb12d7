"""Reads Claude Code's transcripts as the events that its mod would have sent.

`entries` decodes a line, `transcript` finds whose it is, and `agent` turns one agent's lines into events.
`remainder` works out the requests that have no line of their own.
"""
