"""Prints text and JSON so that nothing from a user or a model can act on the terminal."""

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sidecar.encoding import encode_json

if TYPE_CHECKING:
    from rich.console import Console

# What JSON leaves unescaped though a terminal acts on it: C1 controls, line separators and changes of direction.
_ACTIVE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Spells out line breaks, escapes and other characters that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\u3000" else c.encode("unicode_escape").decode() for c in text)


def console(*, stderr: bool = False) -> "Console":
    """Returns a rich console that reads no markup or emoji codes. Pass it foreign text through `plain`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json_lines(items: Iterable[object]) -> None:
    sys.stdout.flush()
    for item in items:
        line = _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", encode_json(item).decode())
        sys.stdout.buffer.write(f"{line}\n".encode())
