"""The bridge of the harnesses that cannot hold a connection to the broker: hooks in, frames out.

A hook that the daemon has not answered is treated the same whether the daemon or the gateway is away: the hook applies
`on_failure` and leaves what happened in its desk, and the gateway sends that on once the daemon is back.
"""
