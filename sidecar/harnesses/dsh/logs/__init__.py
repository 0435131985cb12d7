"""Reads dsh's session logs as the events that the bridge would have sent."""
