"""Puts the bridge into a dsh home, and takes it out again."""
