"""The command that Codex runs for each hook. It is copied out of the package, and needs the standard library only."""
