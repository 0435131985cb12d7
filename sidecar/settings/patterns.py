"""Matches a project's folder against the `project` of an `[[override]]`: a path or glob, and all below it."""

import os
import re
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple, Self

Parts = tuple[str, ...]

ANY_DEPTH = "**"
USUAL_HOMES: tuple[Parts, ...] = (("home", "*"), ("Users", "*"), ("root",), ("?:", "users", "*"))
"""What `~` stands for on another host, whose home the daemon does not know."""

_DRIVE = re.compile(r"[A-Za-z]:([\\/]|$)")
_WILDCARD = re.compile(r"[*?\[]")


def split(path: str) -> Parts:
    """Splits a path into names, resolving `.` and `..`. A Windows path is read in lower case, with either slash."""
    if _DRIVE.match(path):
        path = path.replace("\\", "/").lower()
    parts: list[str] = []
    for name in path.split("/"):
        if name == "..":
            del parts[-1:]
        elif name not in ("", "."):
            parts.append(name)
    return tuple(parts)


def is_anchored(text: str) -> bool:
    """Tells whether a pattern means the same wherever the daemon was started."""
    return "\0" not in text and (text == "~" or text.startswith(("/", "~/", "**/")) or bool(_DRIVE.match(text)))


class ProjectPattern(NamedTuple):
    local: tuple[Parts, ...]
    """Its readings on the daemon's machine: as written, and with the links in its fixed part resolved."""
    remote: tuple[Parts, ...]

    @classmethod
    def of(cls, text: str) -> Self:
        written = split(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for a user with no home)
        fixed = _fixed_part(written)
        real = split(os.path.realpath("/" + "/".join(fixed))) + written[len(fixed) :]
        elsewhere = [home + split(text[1:]) for home in USUAL_HOMES] if text.startswith("~") else []
        return cls(tuple(dict.fromkeys((written, real))), (written, *elsewhere))

    def covers(self, project: Parts, *, remote: bool) -> bool:
        return any(_covers(reading, project) for reading in (self.remote if remote else self.local))

    def may_overlap(self, other: Self) -> bool:
        """Tells whether a project might match both patterns. It says no only where that is certain."""
        return any(_may_overlap(a, b) for a in (*self.local, *self.remote) for b in (*other.local, *other.remote))


def has_wildcard(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def _fixed_part(pattern: Parts) -> Parts:
    return tuple(takewhile(lambda name: not has_wildcard(name), pattern))


def _covers(pattern: Parts, path: Parts) -> bool:
    depths = [0]  # how many of the path's names the pattern may have used so far
    for wanted in pattern:
        if wanted == ANY_DEPTH:
            depths = list(range(depths[0], len(path) + 1))
        else:
            depths = [n + 1 for n in depths if n < len(path) and (path[n] == wanted or fnmatchcase(path[n], wanted))]
        if not depths:
            return False
    return True


def _may_overlap(first: Parts, second: Parts) -> bool:
    for a, b in zip(first, second, strict=False):
        if ANY_DEPTH in (a, b):
            break
        if not names_may_overlap(a, b):
            return False
    return True


def names_may_overlap(a: str, b: str) -> bool:
    return a == b or fnmatchcase(a, b) or fnmatchcase(b, a) or (has_wildcard(a) and has_wildcard(b))
