"""The server of `sidecar ui`. The page's source is in `bridge/page`, and the build bundles it into `sidecar/_page`."""
