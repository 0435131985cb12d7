"""Claude Code: its tools, and the mod that is its bridge to the gateway."""
