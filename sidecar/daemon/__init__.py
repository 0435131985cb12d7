"""Runs the engine as a service. `main` starts it; a frame goes from `transport` by `inbox` to `intake` and back."""
