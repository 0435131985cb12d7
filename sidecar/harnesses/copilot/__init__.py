"""GitHub Copilot CLI, which is guarded by command hooks."""
