"""Runs one command under a spend cap of its own, for `sidecar exec`."""
