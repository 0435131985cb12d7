"""`sidecar import`: takes in harnesses' logs, and the data of three dsh plugins. Their files are only ever read."""
