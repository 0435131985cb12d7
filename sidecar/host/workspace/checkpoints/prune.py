"""Measures the stores, and deletes checkpoints that are too old or take too much room."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sidecar.host.workspace.checkpoints.objects import Objects
from sidecar.host.workspace.checkpoints.records import MB, Entry, Restore, Step, UnprotectedError
from sidecar.host.workspace.checkpoints.store import Journal, Store
from sidecar.protocol.checkpoints import CheckpointSettings

DAY_S = 86_400
LOCK_S, PACK_S = 1, 300
FILL = 0.8
"""The share of `max_disk_mb` that pruning leaves in use, so that it is not due again at once."""


def disk_use(store: Store) -> int:
    """Returns the bytes that deleting a store would free. Files that it shares with the project do not count."""
    total = 0
    for folder, _, names in os.walk(store.folder):
        for name in (*names, "."):
            with suppress(FileNotFoundError):
                status = os.lstat(f"{folder}/{name}")
                total += status.st_blocks * 512 if name == "." or status.st_nlink == 1 else 0
    return total


def clear(store: Store, deadline: float) -> None:
    with store.locked(deadline, create=False):
        _delete(store)


def _delete(store: Store) -> None:
    """Deletes a store, its snapshot first: one that outlived its content would pass for a checkpoint."""
    for name in ("snapshot", "activity"):
        (store.folder / name).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(store.folder / "prompts")
    with suppress(FileNotFoundError):
        shutil.rmtree(store.folder)


def prune(data: Path, limits: CheckpointSettings) -> int:
    """Deletes what is older than `keep_days`, then the oldest until all fit `max_disk_mb`. Returns the bytes in use.

    A prompt that still runs is kept. So is the latest of all, which is the one that a person is about to undo.
    """
    oldest, limit = time.time() - limits.keep_days * DAY_S, limits.max_disk_mb * MB
    stores = Store.all(data)
    for store in stores:
        if _last_used(store.folder / "activity") < oldest or any(_last_used(j.file) < oldest for j in store.journals()):
            _shrink(store, oldest)
    used = {store: disk_use(store) for store in stores}
    if sum(used.values()) > limit * (1 + FILL) / 2:
        times = sorted(_last_used(journal.file) for store in stores for journal in store.journals())
        # The first round deletes no prompt: packing, and dropping what no prompt needs, is often enough.
        cuts = [0.0, *(times[len(times) * n // 8] for n in range(1, 8) if times), *times[-1:]]
        for cut in dict.fromkeys(cuts):
            for store in sorted(stores, key=lambda store: -used[store]):
                if sum(used.values()) > limit * FILL and _shrink(store, cut):
                    used[store] = disk_use(store)
    return sum(used.values())


def _last_used(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except FileNotFoundError:
        return 0


def _shrink(store: Store, cut: float) -> bool:
    """Deletes the prompts last used before a time, and content that nothing needs. Tells whether it did anything."""
    with suppress(UnprotectedError), store.locked(time.monotonic() + LOCK_S, create=False):
        activity, journals = store.activity(), store.journals()
        running = {prompt for prompt, each in activity.prompts.items() if each.is_alive()}
        old = [journal for journal in journals if journal.id not in running and _last_used(journal.file) < cut]
        unused = bool(journals) or _last_used(store.folder / "activity") < cut
        if not store.exists() or (len(old) == len(journals) and unused):
            _delete(store)
            return True
        if cut and not old:
            return False
        if gone := {journal.id for journal in old} & activity.prompts.keys():
            activity.prompts = {prompt: each for prompt, each in activity.prompts.items() if prompt not in gone}
            activity.calls = [call for call in activity.calls if call.prompt not in gone]
            store.save(activity)
        for journal in old:
            journal.file.unlink()
        entries = [*(entry for _, entry in store.snapshot().under(b"")), *activity.newer.values()]
        held = (change for call in activity.calls if call.held for _, change in call.held.changes)
        entries += [entry for change in held for entry in (change.before, change.after)]
        entries += [entry for journal in store.journals() for entry in _entries(journal)]
        Objects(store.folder, time.monotonic() + PACK_S).keep_only({each.oid for each in entries if each and each.oid})
        return True
    return False


def _entries(journal: Journal) -> Iterable[Entry | None]:
    changes = (change for each in journal.records() if isinstance(each, Step | Restore) for change in each.changes)
    return (entry for change in changes for entry in (change.before, change.after))
