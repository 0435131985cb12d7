"""Reads dsh's session logs as the events that the bridge would have sent.

`entries` decodes a line, `transcript` turns entries into events, and `usage` estimates what dsh did not count.
"""
