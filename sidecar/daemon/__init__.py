"""The daemon around the engine. `main` starts it; a frame goes from `transport` by `inbox` to `intake`, and back."""
