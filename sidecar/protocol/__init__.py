"""The protocol between bridges and the daemon: wire types, frames, the status, and digests of calls."""
