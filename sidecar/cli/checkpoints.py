"""`sidecar checkpoints`: lists the prompts that can be undone and the disk that they use, or deletes them."""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from policies.units import counted
from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints import review
from sidecar.host.workspace.checkpoints.choice import current_folder
from sidecar.host.workspace.checkpoints.net import differing, net_changes
from sidecar.host.workspace.checkpoints.prune import clear, disk_use
from sidecar.host.workspace.checkpoints.records import MB, file_changes
from sidecar.host.workspace.checkpoints.review import Recorded
from sidecar.host.workspace.checkpoints.store import Store
from sidecar.host.workspace.checkpoints.undo import undone
from sidecar.paths import locate
from sidecar.person import require_person
from sidecar.reports import changes as words
from sidecar.reports.words import short
from sidecar.settings import load
from sidecar.terminal import confirm, page, plain, print_json_lines

NAMED_FILES = 3


def add_checkpoints(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help="list this prompt's calls, for `undo --call`")
    parser.add_argument("--all", action="store_true", help="of every project, and not only of this one")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.add_argument("--clear", action="store_true", help="delete them")
    parser.add_argument("-y", "--yes", action="store_true", help="with --clear: do not ask")


def run_checkpoints(options: argparse.Namespace) -> int:
    if options.clear:
        require_person(options.config, "delete checkpoints")
    locations = locate(options.config)
    settings, data = load(locations), Path(os.path.realpath(locations.data))
    limits, zone = settings.checkpoints, settings.zone()
    if options.prompt is not None:
        if options.clear:
            raise SidecarError("--clear deletes all of a project's checkpoints, so it takes no prompt")
        if not (prompt := review.find(data, current_folder(), options.prompt, limits)):
            raise SidecarError(f"there is no prompt {options.prompt!r}. `sidecar checkpoints` lists them")
        _list_calls(prompt, zone, as_json=options.json)
        return 0
    every, here = Store.all(data), review.store_around(data, current_folder())
    if options.clear:
        return _clear(every if options.all else [here] if here else [], len(every), ask=not options.yes)
    stores = [here] if here and not options.all else every
    rows = {store: [_fields(each, zone) for each in review.recorded(store, limits)][::-1] for store in stores}
    if options.json:
        print_json_lines(row for found in rows.values() for row in found)
        return 0
    lines = []
    for store, found in rows.items():
        lines.append(f"{words.shown(str(store.root))}: {counted(len(found), 'prompt')}, {words.size(disk_use(store))}")
        lines += [*map(_row, found), ""]
    total = f"{words.size(sum(map(disk_use, every)))} of {words.size(limits.max_disk_mb * MB)}"
    kept = f"kept for {counted(limits.keep_days, 'day')}"
    lines.append(
        f"In all: {counted(len(every), 'project')}, {total}, {kept}." if every else "There are no checkpoints."
    )
    if not limits.enabled:
        lines.append("No new ones are made, because checkpoints.enabled is false.")
    page(f"{line}\n" for line in lines)
    return 0


def _fields(prompt: Recorded, zone: ZoneInfo) -> dict[str, Any]:
    running = prompt.id in prompt.store.activity().prompts and prompt.catch_up()
    files = file_changes(prompt.changes())
    return {
        "prompt": prompt.id,
        "project": words.shown(str(prompt.root)),
        "startedAt": words.started(prompt, zone).isoformat(timespec="seconds"),
        "harness": prompt.began.harness,
        "session": prompt.began.session,
        "changedFiles": len(files),
        "firstPaths": [words.shown(file.path) for file in files[:NAMED_FILES]],
        "running": running,
        "undone": bool(undone(prompt.records)),
        "incomplete": bool(prompt.gaps()),
    }


def _row(fields: dict[str, Any]) -> str:
    states = "".join(f"[{state}] " for state in ("running", "undone", "incomplete") if fields[state])
    began, who = fields["startedAt"][:16].replace("T", " "), plain(f"{fields['harness']} {short(fields['session'])}")
    return f"  {fields['prompt']}  {began}  {who}  {states}{_named(fields['firstPaths'], fields['changedFiles'])}"


def _named(paths: list[str], total: int) -> str:
    more = f" and {total - NAMED_FILES:,} more" if total > NAMED_FILES else ""
    return f"{', '.join(paths[:NAMED_FILES]) or 'no change'}{more}"


def _list_calls(prompt: Recorded, zone: ZoneInfo, *, as_json: bool) -> None:
    prompt.catch_up()
    calls = [
        (number, call, [words.shown(file.path) for file in file_changes(differing(net_changes(steps)))])
        for number, (call, steps) in enumerate(prompt.calls().items(), 1)
    ]
    if as_json:
        print_json_lines({"number": number, "call": call, "paths": paths} for number, call, paths in calls)
        return
    lines = [words.title(prompt, zone)]
    lines += [f"{number:>4}  {plain(call)}  {_named(paths, len(paths))}" for number, call, paths in calls]
    page(f"{line}\n" for line in [*lines, *(each.text for each in words.warnings(prompt))])


def _clear(stores: list[Store], existing: int, *, ask: bool) -> int:
    others = " `sidecar checkpoints --clear --all` deletes those of other projects." if existing > len(stores) else ""
    if not stores:
        print(f"There are no checkpoints here.{others}")
        return 0
    where = counted(len(stores), "project") if stores[1:] else words.shown(str(stores[0].root))
    what = f"the checkpoints of {where} ({words.size(sum(map(disk_use, stores)))})"
    if ask and sys.stdin.isatty() and not confirm(f"Delete {what}? Nothing in them can be undone afterwards."):
        print("Nothing was deleted.")
        return 1
    for store in stores:
        clear(store, time.monotonic() + review.LOCK_S)
    print(f"Deleted {what}.{others}")
    return 0
