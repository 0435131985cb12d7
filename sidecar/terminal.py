"""Prints text and JSON so that nothing from a user or a model can act on the terminal."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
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


def page(lines: Iterable[str]) -> None:
    """Prints lines, at a terminal through `PAGER` or else `less`, which ends by itself if they fit one screen."""
    import signal
    import subprocess

    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "").strip()
    if not pager or not sys.stdout.isatty():
        sys.stdout.writelines(lines)
        return
    sys.stdout.flush()
    text = "".join(lines).encode(sys.stdout.encoding, "backslashreplace")
    # Ctrl-C is the pager's: if we ended on it, the pager and the shell would both read the terminal.
    earlier = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        env = os.environ | {"LESS": f"-FRX {os.environ.get('LESS', '')}"}
        if subprocess.run(pager, shell=True, input=text, env=env).returncode in (126, 127):  # it could not be started
            sys.stdout.buffer.write(text)
    finally:
        signal.signal(signal.SIGINT, earlier)


def confirm(question: str) -> bool:
    """Asks a question. Anything but a yes is a no, and so is the end of the input."""
    with suppress(EOFError):
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    print("\nThere was no answer. To go on without being asked, add --yes.")
    return False


def print_json_lines(items: Iterable[object]) -> None:
    sys.stdout.flush()
    for item in items:
        line = _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", encode_json(item).decode())
        sys.stdout.buffer.write(f"{line}\n".encode())
