"""Upgrades a store from format 2 to 3."""

from sidecar.store import alerts, logs, sums, turns

STEPS = (*logs.FORMAT_3, *turns.FORMAT_3, *sums.FORMAT_3, *alerts.FORMAT_3)
