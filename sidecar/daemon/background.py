"""The daemon's work that no frame sets off."""

from collections.abc import Coroutine

from sidecar.daemon.alert_sender import Courier
from sidecar.daemon.reload import Reloader
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import keep_ticking
from sidecar.daemon.upkeep import Upkeep


def background_work(runtime: Runtime, reloader: Reloader) -> list[Coroutine[None, None, None]]:
    """None of it ends."""
    return [*Upkeep(runtime, reloader).chores(), keep_ticking(runtime), Courier(runtime).keep_delivering()]
