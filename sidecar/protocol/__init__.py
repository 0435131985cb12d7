"""What bridges and the daemon say to each other: wire types, frames, the status, and digests of calls."""
