"""Defines `ShellMarks`: how a harness's own processes, and the shells that it starts, can be recognised."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

Owner = Literal["agent", "person", ""]


class ShellMarks(NamedTuple):
    """Each harness's folder has one, as `MARKS` in `shell.py`."""

    program: str
    """A regular expression for the path of its program or, under an interpreter, of its script."""
    session: str
    """The variable that holds the session's id in a shell."""
    owner: Callable[[Mapping[str, str]], Owner]
    """Tells from a process's environment whose command it is. Empty if the harness has left no mark there."""
