"""The three dsh plugins that the sidecar replaces: where dsh loads them, and their files."""
