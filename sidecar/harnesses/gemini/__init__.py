"""Gemini CLI, which is guarded by an extension with command hooks."""
