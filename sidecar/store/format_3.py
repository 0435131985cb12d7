"""Upgrades a store from format 2 to 3."""

from sidecar.store import logs

STEPS = (*logs.FORMAT_3,)
