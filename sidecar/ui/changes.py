"""Answers the calls about a prompt's files: what `sidecar diff` shows, and what `undo` and `redo` do."""

import os
import secrets
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, unquote_to_bytes

from msgspec import Meta, Struct

from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints.records import file_changes
from sidecar.host.workspace.checkpoints.review import Recorded
from sidecar.host.workspace.checkpoints.store import Store
from sidecar.host.workspace.checkpoints.undo import FORCEABLE, Kind, Plan, Request, carry_out, preview, undone
from sidecar.paths import locate
from sidecar.reports import changes as words
from sidecar.settings import load

MAX_LINES, MAX_LINE_CHARS = 2000, 2000
"""Of one file's diff on the page."""
PREVIEWS_KEPT = 8

Key = Annotated[str, Meta(min_length=1)]
"""A path within the tree, percent-encoded, since its bytes need not be UTF-8."""


class Checkpoint(Struct):
    store: str
    id: str


class FileArgs(Checkpoint):
    key: Key


class PreviewArgs(Checkpoint):
    kind: Kind
    keys: list[Key] = []
    force: bool = False


class RestoreArgs(Struct):
    preview: str


def _find(config: Path | None, args: Checkpoint) -> Recorded:
    paths = locate(config)
    for store in Store.all(Path(os.path.realpath(paths.data))):
        for journal in store.journals() if store.folder.name == args.store else ():
            if journal.id == args.id:
                return Recorded(store, journal, load(paths).checkpoints)
    raise SidecarError("this prompt's checkpoints have been deleted")


def files(config: Path | None, args: Checkpoint) -> dict[str, Any]:
    """Returns the lines of `diff --json`. A moved file is one entry, whose `keys` are both of its paths."""
    prompt = _find(config, args)
    running, changes = prompt.catch_up(), prompt.changes()
    patches, taken_back = prompt.patches(changes), {path for each in undone(prompt.records) for path in each}
    listed = [
        words.file_fields(file, {} if file.moved_from else patches)
        | {
            "keys": [quote(os.fsencode(path)) for path in (file.path, file.moved_from) if path],
            "undone": os.fsencode(file.path) in taken_back,
        }
        for file in file_changes(changes)
        if not file.moved
    ]
    return {
        "root": words.shown(str(prompt.root)),
        "running": running,
        "changed": bool(changes),
        "undone": bool(taken_back),
        "files": listed,
        "warnings": [line.text for line in words.warnings(prompt)],
    }


def patch(config: Path | None, args: FileArgs) -> dict[str, Any]:
    """Returns one file's hunks. `why` says why there are none to show, and `cut` that some are left out."""
    prompt, path = _find(config, args), unquote_to_bytes(args.key)
    patches = prompt.patches(prompt.changes([path]))
    if not (hunks := patches.get(path)):
        return {"why": "unsaved" if path not in patches else "binary" if hunks is None else "same"}
    lines = hunks.decode(errors="backslashreplace").split("\n")[:-1]
    shown = [line.removesuffix("\r")[:MAX_LINE_CHARS] for line in lines[:MAX_LINES]]
    return {"hunks": "\n".join(shown), "cut": len(lines) > MAX_LINES or max(map(len, lines)) > MAX_LINE_CHARS}


class Previews:
    """Keeps the latest previews, so that an undo does only what the person has seen, and does it once."""

    def __init__(self) -> None:
        self._shown: dict[str, tuple[Checkpoint, Request, Plan]] = {}

    def make(self, config: Path | None, args: PreviewArgs) -> dict[str, Any]:
        request = Request(args.kind, [unquote_to_bytes(key) for key in args.keys], force=args.force)
        plan, name = preview(_find(config, args), request), secrets.token_hex(8)
        self._shown = dict([*self._shown.items(), (name, (args, request, plan))][-PREVIEWS_KEPT:])
        return {"preview": name} | _describe(plan)

    def carry_out(self, config: Path | None, args: RestoreArgs) -> dict[str, Any]:
        if not (shown := self._shown.pop(args.preview, None)):
            raise SidecarError("that preview is out of date, so nothing was changed. Open it again")
        checkpoint, request, plan = shown
        return _describe(carry_out(_find(config, checkpoint), request, plan))


def _describe(plan: Plan) -> dict[str, Any]:
    partly = set(plan.partly)
    return {
        "actions": [
            {
                "path": words.action_name(each),
                "action": "restore" if each.after else "delete",
                "partly": each.path in partly,
                "forced": each.unsure,
            }
            for each in words.listed_actions(plan)
        ],
        "left": [
            {"path": words.shown(path), "why": why, "text": words.LEFT[why], "detail": detail}
            for path, why, detail in plan.left
        ],
        "forceable": bool(partly) or any(each.why in FORCEABLE for each in plan.left),
    }
