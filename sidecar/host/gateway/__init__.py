"""Connects the harnesses that cannot hold a connection to the broker: requests on a Unix socket in, frames out.

When the daemon or the gateway is away, a client applies `on_failure` and leaves what happened in its hook folder. The
gateway sends that on once the daemon is back.
"""
