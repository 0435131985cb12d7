"""Formats numbers, session ids and failure codes the same way in every report, and prints wrapped text."""

import re
import shutil
import socket
from pathlib import PurePath

from rich.cells import cell_len
from rich.text import Text

from policies.units import counted
from policies.units import span as span
from sidecar.harnesses import TRAITS
from sidecar.settings.schema import Broker
from sidecar.terminal import console, plain

SESSION_PREFIX = "session-"
DEFAULT_LOGIN = Broker().username
BELOW = "(below)"
"""Stands in a cell for a name that is too long for it, and follows in full on the next line."""

CAUSES = {
    "RATE_LIMIT": "rate limit",
    "SERVER": "the provider's error",
    "TIMEOUT": "timeout",
    "TRANSPORT": "lost connection",
    "STREAM_CLOSED": "broken stream",
    "AUTH": "key refused",
    "QUOTA": "balance or quota used up",
    "INVALID_REQUEST": "request refused",
    "UNKNOWN": "cause not recorded",
}

_GENERATED_ID = re.compile(rf"(?:{SESSION_PREFIX})?([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}(?=-7))?)[0-9a-f-]{{23,}}")
"""A UUID of version 7, as some harnesses make, begins with its time. Eight digits of it stay the same for a minute."""


def compact(number: int) -> str:
    """Spells a number as `999`, `1.2k` or `34.5M`."""
    if number < 1000:
        return str(number)
    size, unit = (10**3, "k") if number < 999_950 else (10**6, "M") if number < 999_950_000 else (10**9, "B")
    return f"{number / size:.1f}{unit}"


def short(session: str) -> str:
    """Shortens an id that a harness generated to a start that `--session` accepts. A chosen name stays whole."""
    generated = _GENERATED_ID.fullmatch(session)
    return generated[1] if generated else session


def project_name(project: str) -> str:
    """Returns the name of a project's folder."""
    return PurePath(project).name or project


def host_name(login: str) -> str:
    """Returns the name to show for a host. A team's hosts log in by name, but the default login is this machine."""
    return socket.gethostname() if login == DEFAULT_LOGIN else login


def whereabouts(project: str, host: str, harness: str, own_host: str) -> str:
    """Names a record's project, harness and host, leaving out the default harness and the reader's own host."""
    parts = (
        project and f"in {project_name(project)}",
        harness not in ("", next(iter(TRAITS))) and f"harness {harness}",
        own_host not in ("", host) and f"host {host_name(host)}",
    )
    return ", ".join(part for part in parts if part)


def cause(code: str) -> str:
    """Spells a failure's code, with its meaning where that is known."""
    return f"{CAUSES[code]} ({code})" if code in CAUSES else code


def describe_gaps(turns: int, unchecked: int) -> list[str]:
    if not turns:
        return []
    return [
        f"{counted(turns, 'turn')} had a gap in guarding, and {counted(unchecked, 'call')} ran unchecked. "
        "`sidecar turns` marks them."
    ]


def say(text: str, indent: int = 0, *, hanging: int = 0) -> None:
    """Prints any text as text, wrapped to the terminal. Lines after the first are indented by `hanging` more."""
    text, room = plain(text), max(20, shutil.get_terminal_size().columns - indent - hanging)
    lines = [text] if cell_len(text) <= room else [line.plain for line in Text(text).wrap(console(), room)]
    for number, line in enumerate(lines):
        print((" " * (indent + hanging * bool(number)) + line).rstrip())
