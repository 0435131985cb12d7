"""Carries out what a person types inside a harness, such as `/sidecar allow`. No model is involved.

A harness's adapter or client decides whether a person typed it. `diff`, `undo` and `redo` run our own command line.
"""

import asyncio
import re
import shlex
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct

from sidecar.errors import SidecarError
from sidecar.host.workspace.checkpoints import review
from sidecar.host.workspace.checkpoints.records import file_changes
from sidecar.paths import locate
from sidecar.protocol import wire
from sidecar.protocol.checkpoints import CheckpointSettings
from sidecar.terminal import plain

Query = Callable[[str, dict[str, Any]], Awaitable[Any]]
"""Puts a query to the daemon. Raises SidecarError if it has no answer."""

QUERY_S = 5
MAX_LINES = 100
MAX_LINE_CHARS = 300
PLACES_NAMED = 6
HELP = {
    "status": "this prompt's cost, budget and caps",
    "allow [--files N] [--mutations N] [--usd X]": "one more budget, or these amounts",
    "stop": "end the turn and its subagents",
    "diff [--stat] [PATH...]": "what the latest prompt changed",
    "undo [--yes] [--force] [PATH...]": "take that back",
    "redo [--yes]": "take back the undo",
}
AMOUNTS = {"--files": r"\d{1,9}", "--mutations": r"\d{1,9}", "--usd": r"\d{0,6}\.?\d{1,6}"}
DRY_RUN = "This is a dry run, so nothing was changed."
RESTORED = (
    "The person has run dsh-sidecar's {verb}, which changed files in the workspace. Read a file again before you rely "
    "on what you wrote to it."
)


class Typed(Struct):
    """A command, and where it was typed."""

    session: wire.Name
    cwd: wire.Directory
    line: Annotated[str, Meta(max_length=4096)] = ""
    """What follows the command's name."""
    name: wire.Name = "sidecar"
    """As it is typed in this harness."""
    by_person: bool = False
    ends_turn: bool = False
    """Typing it has ended any turn that was running."""
    can_confirm: bool = False


class Reply(Struct, omit_defaults=True):
    text: str
    failed: bool = False
    confirm: str = ""
    """The line to send next if the person agrees to what `text` lists."""
    for_model: str = ""


async def run_command(typed: Typed, query: Query) -> Reply:
    """Returns what to show the person, also for a command that has failed."""
    try:
        verb, *words = shlex.split(typed.line) or ["status"]
        if verb in ("allow", "undo", "redo") and not typed.by_person:
            raise SidecarError(f"only a person may run {verb}, and this was not typed at the harness's own prompt")
        if verb in ("diff", "undo", "redo"):
            return await _review(typed, verb, words)
        if verb not in ("status", "allow", "stop") or "--help" in words or "-h" in words:
            lines = [f"{typed.name} {usage}: {what}" for usage, what in HELP.items()]
            unknown = [] if verb.lstrip("-") in ("help", "h", *HELP, "allow") else [f"{verb!r} is not one of these:"]
            return Reply("\n".join([*unknown, *lines]), failed=bool(unknown))
        async with asyncio.timeout(QUERY_S):
            return Reply(await _steer(typed, verb, words, query))
    except TimeoutError:
        return Reply("The daemon did not answer in time. `sidecar doctor` shows what to do.", failed=True)
    except (SidecarError, ValueError, OSError) as error:
        return Reply(f"That did not work: {plain(str(error)).rstrip('.')}.", failed=True)


async def changed_so_far(session: str, cwd: str) -> str:
    """Names the files that a session's latest prompt has changed, or else their folders. Empty if none is recorded."""

    def read() -> list[str]:
        prompt = _find(cwd, session)
        return [file.path for file in file_changes(prompt.changes()) if not file.moved] if prompt else []

    paths: list[str] = []
    with suppress(SidecarError, OSError):
        paths = await asyncio.to_thread(read)
    places = Counter(paths)
    for depth in (3, 2, 1):
        if len(places) > PLACES_NAMED:
            places = Counter(_place(path, depth) for path in paths)
    named = places.most_common(PLACES_NAMED)
    parts = [plain(place) + (f" ({count:,})" if place.endswith("/") else "") for place, count in named]
    rest = len(paths) - sum(count for _, count in named)
    return f"Changed: {', '.join(parts)}{f' and {rest:,} more' if rest else ''}." if parts else ""


def _place(path: str, depth: int) -> str:
    folders = path.split("/")[:-1][:depth]
    return f"{'/'.join(folders)}/" if folders else path


def _find(cwd: str, name: str) -> review.Recorded | None:
    return review.find(locate().data, cwd, name, CheckpointSettings())


def _arguments(words: list[str], flags: dict[str, str]) -> dict[str, Any]:
    """Reads amounts, and a session's id, so that a command from a denial or an alert can be pasted."""
    args: dict[str, Any] = {"session": None}
    rest = iter(words)
    for word in rest:
        flag, _, amount = word.partition("=")
        if flag in flags:
            if not re.fullmatch(flags[flag], amount := amount or next(rest, "")) or not float(amount):
                raise SidecarError(f"{flag} takes an amount above 0, not {amount!r}")
            args[flag.lstrip("-")] = float(amount) if flag == "--usd" else int(amount)
        elif word.startswith("-") or args["session"] or word.isdecimal():
            raise SidecarError(f"{word!r} is not expected here; this takes {', '.join(flags) or 'no flags'}")
        else:
            args["session"] = word
    return args


async def _steer(typed: Typed, verb: str, words: list[str], query: Query) -> str:
    args = _arguments(words, AMOUNTS if verb == "allow" else {})
    own = args["session"] in (None, typed.session)
    args["session"] = args["session"] or typed.session
    status = await query("statusline", {"session": args["session"]})
    if own and not status["line"]:
        return "This session has had no prompt yet."
    if verb == "status":
        return "\n".join([status["line"] or "There is no session with exactly that id.", *status["details"]])
    if verb == "stop":
        stopped = (await query("stop", args))["sessions"]
        return "Stopping this prompt and its subagents." if stopped else "Nothing is running."
    granted = await query("allow", args | {"or_next": True, "ended": own and typed.ends_turn})
    return plain(granted["text"]) + ("" if granted["running"] else " Send a message to go on.")


async def _review(typed: Typed, verb: str, words: list[str]) -> Reply:
    named = await asyncio.to_thread(_find, typed.cwd, words[0]) if words else None
    if not (prompt := named or await asyncio.to_thread(_find, typed.cwd, typed.session)):
        return Reply("No prompt of this session is in the checkpoints. `sidecar checkpoints` lists the others.")
    words = words[1:] if named else words
    # A redo finds the prompt that was undone last, which need not be the latest.
    command = [verb, *([prompt.id] if named or verb != "redo" else []), *words]
    agreed = bool({"-y", "--yes"} & set(words))
    preview = verb != "diff" and not agreed and "--dry-run" not in words
    lines, failed = await _run(typed, [*command, *["--dry-run"] * preview])
    if verb == "diff" and len(lines) > MAX_LINES and "--stat" not in words:
        lines, failed = await _run(typed, [*command, "--stat"])
        lines.append(f"The diff is long, so this lists its files. `{typed.name} diff PATH` shows one.")
    if len(lines) > MAX_LINES:
        whole = f"`sidecar diff {prompt.id}` in a terminal shows all"
        lines[MAX_LINES - 10 : -9] = [f"... and {len(lines) - MAX_LINES + 1:,} more lines; {whole}."]
    if not (preview and lines[-1:] == [DRY_RUN]):
        restored = verb != "diff" and agreed and not failed
        return Reply("\n".join(lines), failed, for_model=RESTORED.format(verb=verb) if restored else "")
    if typed.can_confirm:
        return Reply("\n".join(lines[:-1]), confirm=shlex.join([*command, "--yes"]))
    again = shlex.join([verb, *([prompt.id] if named else []), *words, "--yes"])
    return Reply("\n".join([*lines[:-1], f"Nothing was changed yet. To do this, type `{typed.name} {again}`."]))


async def _run(typed: Typed, arguments: list[str]) -> tuple[list[str], bool]:
    """Runs our command line to its end, also if nobody waits. Returns its output, and whether it failed."""
    # With -E and -P, neither the environment nor the workspace decides what is imported.
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-E", "-P", "-X", "utf8", "-m", "sidecar", *arguments),
        cwd=typed.cwd,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await asyncio.shield(child.communicate())
    lines = output.decode(errors="replace").splitlines()
    return [_for_harness(line, typed.name) for line in lines], bool(child.returncode)


def _for_harness(line: str, name: str) -> str:
    """Shortens a line of output, and spells the commands that it suggests as they are typed in the harness."""
    if not line.startswith(("+", "-", " ")):
        line = re.sub(r"\bsidecar (?=(diff|undo|redo)\b)", lambda _: f"{name} ", line)
    return line if len(line) <= MAX_LINE_CHARS else f"{line[:MAX_LINE_CHARS]}..."
