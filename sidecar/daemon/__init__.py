"""The daemon around the engine. `main.py` starts it; a frame goes from `inbox.py` through `intake.py` and back."""
