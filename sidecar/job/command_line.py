"""Finds the harness that a command line starts, also behind launchers such as `timeout` or `npx`, and guards it."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from sidecar.harnesses.harness import Harness

PACKAGE_RUNNERS = ("npx", "pnpx", "bunx", "uvx", "pnpm", "yarn", "bun", "uv", "pipx")
"""They find a program in a package, ahead of any on PATH."""
LAUNCHERS = (*PACKAGE_RUNNERS, "node", "env", "timeout", "gtimeout", "nice", "nohup", "time", "stdbuf", "caffeinate")
PACKAGE_OPTIONS = ("-p", "--package", "--from", "--with", "--spec")
"""The value of each may be a harness's name, and does not start it."""
SWITCHES = ("--", "-y", "--yes")
LAUNCHER_WORD = re.compile(r"run|exec|dlx|tool|x|[\d.]+[smhd]?|\w+=.*|-.*", re.DOTALL)


def find_harness(command: list[str], harnesses: Iterable[Harness]) -> tuple[Harness, int] | None:
    """Returns the harness that the command starts and the index of its name, or None for any other command."""
    for index, word in enumerate(command):
        before = command[index - 1] if index else ""
        if before in PACKAGE_OPTIONS:
            continue
        name = PurePath(word).name.partition("@")[0]  # a package may have a scope and a version
        if not re.match(r"\w+=", word) and (found := next((each for each in harnesses if each.is_named(name)), None)):
            return found, index
        is_value = before.startswith("-") and "=" not in before and before not in SWITCHES
        if not (name in LAUNCHERS or is_value or (index and LAUNCHER_WORD.fullmatch(word))):
            break
    return None


def guard_command(command: list[str], harnesses: Iterable[Harness], folder: Path) -> list[str]:
    """Returns the command with what its harness needs to load the job's bridge. Raises if it cannot be guarded.

    A command may come here twice, as with `timeout` before a shim. One that names the job's folder is guarded already.
    """
    found = find_harness(command, harnesses)
    if not found or any(folder.name in word for word in command[found[1] + 1 :]):
        return command
    harness, index = found
    return [*command[: index + 1], *harness.guard_arguments(command[index + 1 :], folder)]


def resume_command(command: list[str], harnesses: Iterable[Harness], session: str, text: str) -> list[str] | None:
    """Returns the command that goes on with a session which this one ran, if there is any.

    There is none under `timeout`, whose limit a second run would renew.
    """
    if not (found := find_harness(command, harnesses)):
        return None
    harness, index = found
    if any(PurePath(word).name in ("timeout", "gtimeout") for word in command[:index]):
        return None
    arguments = harness.resume_arguments(command[index + 1 :], session, text)
    return arguments and [*command[: index + 1], *arguments]
