"""Output for people and for programs. Text that came from a user or a model stays text."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sidecar.store.ledger import encode_json

if TYPE_CHECKING:
    from rich.console import Console


def plain(text: str) -> str:
    """Spells out line breaks, escapes and other characters that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\u3000" else c.encode("unicode_escape").decode() for c in text)


def console(*, stderr: bool = False) -> "Console":
    """It reads no markup or emoji codes. Pass it foreign text through `plain`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json_lines(items: Iterable[object]) -> None:
    sys.stdout.flush()
    for item in items:
        sys.stdout.buffer.write(encode_json(item) + b"\n")
