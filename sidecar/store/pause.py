"""A pause, which survives restarts. It is the engine's part of the global row of state."""

from msgspec import Struct

from sidecar.store.database import Db
from sidecar.store.states import ENGINE, GLOBAL, read_row


class Pause(Struct, frozen=True, omit_defaults=True):
    paused: bool = False
    until: int | None = None

    def holds(self, now: int) -> bool:
        return self.paused and (self.until is None or now < self.until)


def read_pause(db: Db) -> Pause:
    return read_row(db, GLOBAL).get(ENGINE, Pause)
