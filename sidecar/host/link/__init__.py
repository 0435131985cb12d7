"""Sends events to the daemon, and keeps them in a spool on disk while the daemon is away."""
