"""Runs the policies over a batch of events. The daemon and `replay` drive the same engine.

An event goes one way. `core` finds its session (`sessions`), has it translated for the policies (`translation`), hands
it to each policy's task (`worker`), and combines their answers (`verdict`). The engine names no policy and no harness:
it gets the first from the settings, and the second as traits.
"""
