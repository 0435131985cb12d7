"""Runs the policies over a batch of events. The daemon and `replay` drive the same engine."""
