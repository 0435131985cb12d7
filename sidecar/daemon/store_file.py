"""Puts the store's file back if it is deleted or replaced under the daemon, which still has all of it open."""

from datetime import UTC, datetime

import structlog

from sidecar.daemon.runtime import Runtime, Trouble
from sidecar.errors import SidecarError
from sidecar.store.file import File

TROUBLE = "store/file"
STOP_FIRST = "Stop the daemon before you delete, move or restore the store. A restart clears this warning."

log = structlog.get_logger()


async def keep_in_place(runtime: Runtime, file: File) -> None:
    if not file.displaced():
        return
    aside = file.path.with_name(f"{file.path.name}.found-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
    async with runtime.lock:
        try:
            replaced = file.put_back(aside)
        except (OSError, SidecarError) as error:
            detail = f"{file.path} was deleted or replaced while the daemon ran, and cannot be put back: {error}"
            remedy = "Mend that, and leave the daemon running: it holds the only copy, and keeps trying."
            if getattr(runtime.troubles.get(TROUBLE), "status", "") != "fail":
                log.error("store_lost", cause=detail, remedy=remedy)
            runtime.troubles[TROUBLE] = Trouble("store", "fail", detail, remedy)
            return
        runtime.store.attach()
        await runtime.intake.start()
    detail = f"{file.path} was {'replaced' if replaced else 'deleted'} while the daemon ran, which put it back whole"
    if replaced:
        detail += f"; the file that lay there is now {aside}"
    log.warning("store_put_back", cause=detail, remedy=STOP_FIRST)
    runtime.troubles[TROUBLE] = Trouble("store", "warn", detail, STOP_FIRST)
