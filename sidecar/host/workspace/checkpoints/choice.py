"""Works out which prompt and which paths a person means by the words after `sidecar diff`, `undo` or `redo`."""

import os
from collections.abc import Sequence
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints import review
from sidecar.host.workspace.checkpoints.review import Recorded
from sidecar.host.workspace.checkpoints.store import Store
from sidecar.host.workspace.checkpoints.undo import undone
from sidecar.protocol.checkpoints import CheckpointSettings

EARLY_MS, NEAR_MS = 50, 60_000
"""A journal may begin a little before its prompt's first turn is reported, and a busy machine may begin it late."""


def current_folder() -> Path:
    """Returns the current folder, also if an agent has deleted it under the person's shell, which still knows it."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        if not (known := Path(os.environ.get("PWD", ""))).is_absolute():
            raise SidecarError("the current folder has been deleted; go to the project's folder") from None
        return known.resolve()


def choose(
    data: Path, limits: CheckpointSettings, names: Sequence[str], call: str | None = None, *, redo: bool = False
) -> tuple[Recorded, list[bytes]]:
    """Returns the prompt and the paths, from the current folder. A first name that is no prompt's is a path.

    With no prompt named, it is the one that made `call`, for a redo the one that was undone last, or else the latest.
    """
    here = current_folder()
    if "" in names:
        raise SidecarError("an empty name stands for no prompt and no path")
    if names and (named := review.find(data, here, names[0], limits)):
        return named, [named.relative(here / name) for name in names[1:]]
    prompts = list(review.recorded(review.store_around(data, here), limits))
    if not prompts:
        why = "" if limits.enabled else ", and checkpoints.enabled is false"
        what = f"{names[0]!r} is no prompt's id, and there" if names else "there"
        raise SidecarError(f"{what} are no checkpoints of {str(here)!r}{why}. `sidecar checkpoints` lists any others")
    prompt = prompts[0]
    if redo:
        by_last_use = sorted(prompts, key=lambda each: -each.journal.file.stat().st_mtime)
        prompt = next((each for each in by_last_use if undone(each.records)), prompt)
    elif call and not call.isdigit():
        prompt = next((each for each in prompts if call in each.calls()), prompt)
    paths = [prompt.relative(here / name) for name in names]
    if names and not os.path.lexists(here / names[0]):
        prompt.catch_up()
        if not any(each.changes(paths[:1]) for each in prompts):
            raise SidecarError(f"{names[0]!r} is neither a prompt nor a file. `sidecar checkpoints` lists the prompts")
    return prompt, paths


def of_prompt(
    data: Path, limits: CheckpointSettings, session: str, spans: Sequence[tuple[int, int]], start: int
) -> list[Recorded]:
    """Returns the journals, in any tree, of the ledger's prompt that began at `start`.

    The ledger does not hold their ids, so a journal belongs to the nearest of `spans`, which are the starts and ends of
    that prompt and of its neighbours in the session.
    """

    def is_its(at: float) -> bool:
        distance, minus_start = min((max(0, first - EARLY_MS - at, at - last), -first) for first, last in spans)
        return distance < NEAR_MS and -minus_start == start

    stores = Store.all(Path(os.path.realpath(data)))
    near = (each for store in stores for each in review.recorded(store, limits) if is_its(each.journal.began * 1000))
    return sorted((each for each in near if each.began.session == session), key=lambda each: each.journal.began)


def earlier_change(prompt: Recorded, paths: Sequence[bytes], *, to_undo: bool) -> Recorded | None:
    """Returns the latest prompt before one that changed some paths. With `to_undo`, one that was undone is passed."""
    for each in review.recorded(prompt.store, prompt.limits):
        if each.journal.began < prompt.journal.began and each.changes(paths) and not (to_undo and undone(each.records)):
            return each
    return None
