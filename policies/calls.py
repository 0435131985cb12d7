"""A tool call, as the policies see it."""

from typing import Literal

from msgspec import Struct

Kind = Literal["write", "read", "shell", "wait", "ask", "other"]
Outcome = Literal["ok", "error", "denied", "refused"]


class Path(Struct, frozen=True, gc=False, array_like=True):
    key: int
    """Equal for two spellings of one file."""
    shown: str


class Call(Struct, frozen=True, gc=False, omit_defaults=True):
    """A tool call, as the tool table reads it. Safe to store: it holds no content and no command line."""

    id: str
    tool: str
    key: int = 0
    """Equal for two calls of one tool with the same arguments."""
    kind: Kind = "other"
    nested: bool = False
    """Made by a script inside another call."""
    exempt: bool = False
    path: int | None = None
    """The `Path.key` of the file that a structured tool reads or writes."""
    writes: tuple[Path, ...] = ()
    size: int = 0
    """UTF-8 bytes of new text."""
    program: str = ""
    head: int = 0
    """Equal for two shell commands that begin alike."""
    waits: bool = False
    """A tool that waits, or a shell command that sleeps."""
    background: bool = False
    can_background: bool = False

    @property
    def guarded(self) -> bool:
        return not (self.nested or self.exempt)
