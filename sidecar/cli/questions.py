"""Puts a question to the person who runs a command, and reads the answer from standard input."""

import sys
from collections.abc import Sequence

from sidecar.errors import SidecarError
from sidecar.terminal import plain

MAX_ANSWER_BYTES = 8192


def at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def answer_to(question: str) -> str | None:
    """Returns the line that was typed, without the spaces around it, or None at the end of the input."""
    print(f"{plain(question)} ", end="", flush=True)
    line = sys.stdin.buffer.readline(MAX_ANSWER_BYTES) if sys.stdin else b""
    if not (line.endswith(b"\n") and at_terminal()):
        print()
    return line.decode(errors="replace").strip() if line else None


def confirm(question: str, *, default: bool) -> None:
    """Returns if the person agrees, and otherwise raises SidecarError. The command must have the flag `--yes`."""
    while (answer := answer_to(f"{question} [{'Y/n' if default else 'y/N'}]")) is not None:
        if answer.lower() in ("y", "yes") or (default and not answer):
            return
        if answer.lower() in ("n", "no", "") or not at_terminal():
            raise SidecarError("nothing was changed")
    raise SidecarError("there was no answer, so nothing was changed. To go on without being asked, add --yes")


def choose(question: str, choices: Sequence[str]) -> int:
    """Lists the choices, and returns the index of the one that the person picks. Call it only at a terminal."""
    for number, choice in enumerate(choices, 1):
        print(f"{number:>3}  {plain(choice)}")
    numbers = [str(number) for number in range(1, len(choices) + 1)]
    while answer := answer_to(f"{question} [1-{len(choices)}, or Enter for none]"):
        if answer in numbers:
            return numbers.index(answer)
    raise SidecarError("nothing was changed")
