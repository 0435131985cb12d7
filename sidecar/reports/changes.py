"""Words what a prompt changed, and what an undo does, as lines with a style each."""

import os
import stat
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from typing import Any, Literal, NamedTuple

from policies.units import counted
from sidecar.harnesses import TITLES
from sidecar.host.workspace.checkpoints.records import Change, Entry, FileChange, as_file, file_changes
from sidecar.host.workspace.checkpoints.review import Recorded, is_derived
from sidecar.host.workspace.checkpoints.undo import FORCEABLE, Left, Plan, Why
from sidecar.terminal import plain

Style = Literal["", "heading", "added", "deleted", "hunk", "warning"]
Patches = dict[bytes, bytes | None]

LEFT: dict[Why, str] = {
    "changed": "somebody changed it since",
    "unsure": "somebody else may have made this change",
    "not_saved": "no checkpoint holds what was there",
    "derived": "dependency and build folders are not saved",
    "moved": "it may be a file that was too large to save, under a new name; if so, move it back yourself",
    "repository": "undo deletes no repository",
    "cannot_save": "what is there now cannot be saved first",
    "not_empty": "it holds other files",
    "blocked": "a file or a link is in the place of its folder",
    "failed": "it could not be written",
}
_LINE_STYLES: dict[str, Style] = {"+": "added", "-": "deleted", "@": "hunk"}


class Line(NamedTuple):
    text: str
    """Safe to print: nothing in it acts on a terminal."""
    style: Style = ""


def shown(path: bytes | str) -> str:
    """Spells a path for a person. Bytes that are not UTF-8 appear as `\\xe9`."""
    return plain(_text(path))


def _text(path: bytes | str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def size(count: float) -> str:
    if count < 2**20:
        return f"{-(-count // 1024):,.0f} KB"
    return f"{count / 2**20:,.1f}".removesuffix(".0") + " MB"


def started(prompt: Recorded, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(prompt.journal.began, zone)


def harness_of(prompt: Recorded) -> str:
    return plain(TITLES.get(prompt.began.harness, prompt.began.harness))


def title(prompt: Recorded, zone: tzinfo) -> str:
    details = ", ".join(filter(None, (harness_of(prompt), f"{started(prompt, zone):%Y-%m-%d %H:%M}")))
    return f"Prompt {prompt.id} ({details}) in {shown(str(prompt.root))}"


def counts(patch: bytes | None) -> tuple[int, int]:
    """Returns the lines that some hunks add and delete."""
    return (patch.count(b"\n+"), patch.count(b"\n-")) if patch else (0, 0)


def file_fields(file: FileChange, patches: Patches) -> dict[str, Any]:
    """Returns a line of `sidecar diff --json`."""
    patch = patches.get(os.fsencode(file.path))
    added, deleted = (None, None) if patch is None else counts(patch)
    return {
        "path": _text(file.path),
        "change": file.change,
        "movedFrom": _text(file.moved_from) or None,
        "size": file.size,
        "oldSize": file.old_size,
        "linesAdded": added,
        "linesDeleted": deleted,
        "ignored": file.ignored,
        "byGit": file.by_git,
        "unsure": file.unsure,
        "saved": file.saved,
    }


def _remarks(file: FileChange, change: Change, patches: Patches) -> str:
    old, new = as_file(change.before), as_file(change.after)
    remarks = (
        file.moved_from and f"moved from {shown(file.moved_from)}",
        old and new and old.mode != new.mode and f"{_mode(old)} to {_mode(new)}",
        (entry := new or old) and not (old and new and old.mode != new.mode) and stat.S_ISLNK(entry.mode) and "a link",
        patches.get(change.path, b"") is None and "binary",
        change.path not in patches and size(max(file.size, file.old_size)),
        not file.saved and "not saved",
        file.ignored and "ignored",
        file.by_git and "by git",
        file.unsure and "perhaps by somebody else",
    )
    return f" ({text})" if (text := ", ".join(each for each in remarks if isinstance(each, str) and each)) else ""


def _mode(entry: Entry) -> str:
    return "a link" if stat.S_ISLNK(entry.mode) else f"mode {stat.S_IMODE(entry.mode):o}"


def diff_lines(changes: list[Change], patches: Patches, *, stat_only: bool) -> Iterator[Line]:
    by_path = {each.path: each for each in changes}
    files = [(file, by_path[os.fsencode(file.path)]) for file in file_changes(changes) if not file.moved]
    added = deleted = 0
    for file, change in files:
        patch = None if file.moved_from else patches.get(change.path)
        plus, minus = counts(patch)
        added, deleted = added + plus, deleted + minus
        name = shown(file.path)
        heading = f"{file.change:<9}{name}{_remarks(file, change, patches)}"
        if stat_only:
            yield Line(heading + (f"  +{plus} -{minus}" if patch else ""))
            continue
        yield Line(heading, "heading")
        if patch:
            yield Line("--- /dev/null" if file.change == "added" else f"--- a/{name}", "heading")
            yield Line("+++ /dev/null" if file.change == "deleted" else f"+++ b/{name}", "heading")
            for line in patch.decode(errors="backslashreplace").split("\n")[:-1]:
                yield Line("\t".join(map(plain, line.split("\t"))), _LINE_STYLES.get(line[:1], ""))
        yield Line("")
    yield from _folder_lines(changes)
    yield Line(f"{counted(len(files), 'file')} changed, +{added:,} -{deleted:,}")


def _folders_alone(changes: list[Change]) -> Iterator[Change]:
    """Yields the changes of folders that no change inside them implies."""
    holders = {each.path.rpartition(b"/")[0] for each in changes}
    for change in changes:
        both = change.before and change.after
        if not as_file(change.before) and not as_file(change.after) and (both or change.path not in holders):
            yield change


def _folder_lines(changes: list[Change]) -> Iterator[Line]:
    for change in _folders_alone(changes):
        old, new = change.before, change.after
        verb = "modified" if old and new else "added" if new else "deleted"
        remark = f"{_mode(old)} to {_mode(new)}" if old and new else "empty"
        if any(each and not each.saved for each in (old, new)):
            remark = "a dependency or build folder, not saved" if is_derived(change) else "not saved"
        yield Line(f"{verb:<9}{shown(change.path)}/ ({remark})")


def warnings(prompt: Recorded, call: str | None = None) -> Iterator[Line]:
    """Says what the record lacks, where else the prompt worked, and what it did to git."""
    causes: dict[str, int] = {}
    for gap in prompt.gaps():
        causes[gap.cause] = causes.get(gap.cause, 0) + 1
    for cause, calls in causes.items():
        yield Line(f"What {counted(calls, 'call')} changed was not recorded, because {plain(cause)}.", "warning")
    for root in prompt.other_trees():
        yield Line(f"It also changed {shown(str(root))}. Run this there too, with the id {prompt.id}.", "warning")
    for what, command in prompt.git_advice(call):
        yield Line(
            f"The prompt {plain(what)}." + (" Undo changes only files; to go back:" if command else ""), "warning"
        )
        if command:
            yield Line(f"  {plain(command)}")


def listed_actions(plan: Plan) -> list[Change]:
    alone = {each.path for each in _folders_alone(plan.actions)}
    return [each for each in plan.actions if each.path in alone or as_file(each.before) or as_file(each.after)]


def action_name(action: Change) -> str:
    entry = action.after or action.before
    return shown(action.path) + ("/" if entry and entry.is_folder else "")


def action_lines(plan: Plan) -> Iterator[Line]:
    partly = set(plan.partly)
    for action in listed_actions(plan):
        name = action_name(action)
        if action.path in partly:
            name += " (only as far as somebody's edit during the prompt; --force goes back past it)"
        elif action.unsure:
            name += " (forced)"
        yield Line(f"  restore  {name}", "added") if action.after else Line(f"  delete   {name}", "deleted")


def left_lines(left: Iterable[Left]) -> Iterator[Line]:
    forceable = False
    for path, why, detail in left:
        forceable |= why in FORCEABLE
        yield Line(f"  leave    {shown(path)}: {LEFT[why]}{detail and f' ({plain(detail)})'}", "warning")
    if forceable:
        yield Line("With --force, a file that somebody else changed is saved and restored too.")


def outcome(prompt: Recorded, done: Plan) -> Line:
    """Says what an undo or a redo did, and how to take that back."""
    if not done.actions:
        return Line("Nothing was changed.")
    parts = []
    for verb, restored in (("restored", True), ("deleted", False)):
        actions = [each for each in listed_actions(done) if bool(each.after) == restored]
        files = sum(bool(as_file(each.after or each.before)) for each in actions)
        numbers = [counted(n, noun) for n, noun in ((files, "file"), (len(actions) - files, "folder")) if n]
        parts += [f"{verb} {' and '.join(numbers)}"] if numbers else []
    if done.left:
        parts.append(f"left {len(done.left):,}")
    text = f"{', '.join(parts).capitalize()}."
    if done.kind == "undo" or any(each.unsure for each in done.actions):
        text += f" `sidecar redo {prompt.id}` takes this back."
    return Line(text)
