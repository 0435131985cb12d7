"""Reads what a shell command does off its text, without running it."""

import re

from msgspec import Struct

_CD = re.compile(r"""\s*cd\s+(?:"[^"]*"|'[^']*'|[^\s;&|"'])+\s*&&""")
_PROGRAM = re.compile(r"\s*(?:[\w./-]*/)?([\w.+-]{1,40})(?:\s|$)")
_SLEEP = re.compile(r"(?:^|[;&|\n])\s*(?:sleep|Start-Sleep)\s")


class Script(Struct, frozen=True):
    program: str = ""
    head: str = ""
    sleeps: bool = False
    writes: tuple[str, ...] = ()
    heredocs: tuple[tuple[str, int], ...] = ()


def read(command: str, *, bash: bool = True) -> Script:
    text = command[:4096]
    rest = text[cd.end() :] if (cd := _CD.match(text)) else text
    program = _PROGRAM.match(rest)
    return Script(program[1] if program else "", " ".join(rest.split())[:80], bool(_SLEEP.search(text)))
