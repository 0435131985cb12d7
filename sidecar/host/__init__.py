"""Runs on the agent's machine: the gateway, the link to the daemon, and work on files. It names no harness."""
