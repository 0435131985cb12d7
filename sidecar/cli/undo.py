"""`sidecar diff`, `undo` and `redo`: show what a prompt changed, and take it back. They need no daemon."""

import argparse
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from zoneinfo import ZoneInfo

from policies.units import counted
from sidecar.host.workspace.checkpoints.choice import choose, current_folder, earlier_change
from sidecar.host.workspace.checkpoints.records import file_changes
from sidecar.host.workspace.checkpoints.review import Recorded
from sidecar.host.workspace.checkpoints.undo import Kind, Request, carry_out, preview, undone
from sidecar.paths import locate
from sidecar.person import require_person
from sidecar.reports import changes as words
from sidecar.reports.changes import Line
from sidecar.settings import load
from sidecar.terminal import confirm, console, page, print_json_lines

COLOURS = {"heading": 1, "deleted": 31, "added": 32, "warning": 33, "hunk": 36}


def _add_choice(parser: argparse.ArgumentParser, default: str) -> None:
    what = f"an id from `sidecar checkpoints`, or a session's (default: {default})"
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help=what)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="only these files and folders")


def add_diff(parser: argparse.ArgumentParser) -> None:
    _add_choice(parser, "the latest in this project")
    parser.add_argument("--call", metavar="CALL", help="only from this tool call on, by its number or id")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--stat", action="store_true", help="list the files, without their lines")
    formats.add_argument("--json", action="store_true", help="print JSON Lines, one for each file")


def _add_restoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--dry-run", action="store_true", help="only list what would be done")
    parser.add_argument("--force", action="store_true", help="also restore files that somebody changed since")


def add_undo(parser: argparse.ArgumentParser) -> None:
    _add_choice(parser, "the latest in this project")
    parser.add_argument("--call", metavar="CALL", help="go back to just before this tool call, by its number or id")
    _add_restoring(parser)


def add_redo(parser: argparse.ArgumentParser) -> None:
    _add_choice(parser, "the one that was undone last")
    _add_restoring(parser)
    parser.set_defaults(call=None)


def run_diff(options: argparse.Namespace) -> None:
    prompt, paths, zone = _choose(options)
    running = prompt.catch_up()
    changes = prompt.changes(paths, options.call)
    patches = prompt.patches(changes)
    notes = list(words.warnings(prompt, options.call))
    if running:
        notes.append(Line("The prompt is still running, so this may not be all.", "warning"))
    if undone(prompt.records):
        notes.append(Line(f"Changes of this prompt were undone. `sidecar redo {prompt.id}` brings them back."))
    if options.json:
        print_json_lines(words.file_fields(file, patches) for file in file_changes(changes))
        sys.stderr.writelines(f"{line.text}\n" for line in notes)
        return
    body = words.diff_lines(changes, patches, stat_only=options.stat) if changes else _nothing(prompt, paths, options)
    page(_painted(chain([Line(words.title(prompt, zone), "heading")], body, notes)))


def run_undo(options: argparse.Namespace) -> int:
    return _restore("undo", options)


def run_redo(options: argparse.Namespace) -> int:
    return _restore("redo", options)


def _restore(kind: Kind, options: argparse.Namespace) -> int:
    if not options.dry_run:
        require_person(options.config, f"{kind} a prompt's changes")
    prompt, paths, zone = _choose(options)
    request = Request(kind, paths, options.call, options.force)
    plan = preview(prompt, request)
    _print([Line(words.title(prompt, zone), "heading"), *words.action_lines(plan), *words.left_lines(plan.left)])
    if kind == "undo":
        _print(words.warnings(prompt, options.call))
    if not plan.actions:
        if plan.left:
            print("Nothing was changed.")
        else:
            _print(_nothing(prompt, paths, options))
        return 0
    if options.dry_run:
        print("This is a dry run, so nothing was changed.")
        return 0
    if not options.yes and not confirm(f"{kind.title()} {counted(len(words.listed_actions(plan)), 'change')}?"):
        print("Nothing was changed.")
        return 1
    done = carry_out(prompt, request, plan)
    surprises = sorted(set(done.left) - set(plan.left))
    _print([*words.left_lines(surprises), words.outcome(prompt, done)])
    return int(bool(surprises))


def _choose(options: argparse.Namespace) -> tuple[Recorded, list[bytes], ZoneInfo]:
    locations = locate(options.config)
    settings, names = load(locations), [*([] if options.prompt is None else [options.prompt]), *options.paths]
    prompt, paths = choose(locations.data, settings.checkpoints, names, options.call, redo=options.command == "redo")
    return prompt, paths, settings.zone()


def _nothing(prompt: Recorded, paths: list[bytes], options: argparse.Namespace) -> Iterator[Line]:
    """Says that there is nothing to show or to do, and gives the command for the prompt that may have been meant."""
    command, there = options.command, " at those paths" * bool(paths)
    if command == "redo":
        yield Line(f"There is nothing to redo{there}.")
        return
    if prompt.changes(paths, options.call):
        yield Line(f"There is nothing to undo{there}: the files are as they were before it.")
    else:
        yield Line(f"No change of it is recorded{there}.")
    if found := earlier_change(prompt, paths, to_undo=command == "undo"):
        names = (os.path.relpath(prompt.full(path), current_folder()) for path in paths)
        again = shlex.join(["sidecar", command, found.id, *names])
        yield Line(f"For the last prompt before it with a change{there}: {words.shown(again)}")


def _painted(lines: Iterable[Line]) -> Iterable[str]:
    out = console()
    colour = out.is_terminal and not out.no_color and not out.is_dumb_terminal
    return (f"\x1b[{COLOURS[style]}m{text}\x1b[m\n" if colour and style else f"{text}\n" for text, style in lines)


def _print(lines: Iterable[Line]) -> None:
    sys.stdout.writelines(_painted(lines))
