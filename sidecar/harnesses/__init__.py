"""The agent programs that the sidecar guards, one folder each."""
