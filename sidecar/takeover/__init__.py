"""Takes over from three dsh plugins. Their files are only ever read."""
