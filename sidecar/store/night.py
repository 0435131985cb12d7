"""Reads the latest night. It is stored in the global row of state, so it survives restarts."""

from policies.facts import Night
from sidecar.store.keys import GLOBAL
from sidecar.store.states import StateTable

NIGHT = "#night"
"""Its owner within the row. No policy can have this name."""


def read_night(state: StateTable) -> Night:
    return state.row(GLOBAL).get(NIGHT, Night)
