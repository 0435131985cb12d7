"""The adapter for harnesses that run a command for each hook.

Such a harness brings a dialect, which reads its payloads and words its answers (see `host/clients/notes.py`), and a
subclass of `Thread`, which reads its usage and ends its turns. `hook_led.py` has the subclass for a harness whose
hooks carry no ids and can end a turn.
"""
