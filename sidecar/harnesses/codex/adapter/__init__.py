"""Codex's side of the gateway: hooks put the questions, and transcripts give the turns and the usage."""
