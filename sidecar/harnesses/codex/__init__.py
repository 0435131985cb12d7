"""Codex: its tools, the hooks that call the gateway, and its transcript."""
