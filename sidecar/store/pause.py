"""Defines and reads a pause in guarding. It is stored in the global row of state, so it survives restarts."""

from msgspec import Struct

from sidecar.store.keys import ENGINE, GLOBAL
from sidecar.store.states import StateTable


class Pause(Struct, frozen=True, omit_defaults=True):
    paused: bool = False
    until: int | None = None
    keep_caps: bool = False

    def holds(self, now: int) -> bool:
        return self.paused and (self.until is None or now < self.until)


def read_pause(state: StateTable) -> Pause:
    return state.row(GLOBAL).get(ENGINE, Pause)
