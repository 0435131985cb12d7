"""Defines `Call`, which is all that a policy knows of a tool call."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Kind = Literal["write", "read", "shell", "wait", "ask", "other"]
Outcome = Literal["ok", "error", "denied", "refused"]


class Path(Struct, frozen=True, gc=False, array_like=True):
    """A file that a call names: a key to compare, and the text to show."""

    key: int
    """Equal for two spellings of one file."""
    shown: str


class Touched(Struct, frozen=True, gc=False, array_like=True):
    """The files that a call really changes, less those that git ignores and the prompt's own that it removes."""

    files: tuple[Path, ...] = ()
    """One in a folder is shown as that folder."""
    more: int = 0
    """How many are not listed."""


class Loss(Struct, frozen=True, gc=False):
    """Something that a command would destroy, and that no checkpoint and no commit can bring back."""

    cause: Annotated[str, Meta(max_length=64)]
    """`too_large`, `outside`, `unsaved`, `commits` or `stash`."""
    path: Annotated[str, Meta(max_length=4096)]
    """A file, a folder or a git ref."""


class Move(Struct, frozen=True, gc=False, array_like=True):
    """The directory in which a call leaves a shell that keeps its directory between calls."""

    shell: str
    directory: str
    """Empty if the shell exits."""
    unless_failed: bool = False


class Call(Struct, frozen=True, gc=False, omit_defaults=True):
    """A tool call, reduced to what policies need. It holds no content and no command line, so it may be stored."""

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
    may_write: bool = False
    """A shell command that writes to paths which cannot be told, so that `writes` lacks them."""
    touched: Touched | None = None
    """Set if the harness's side has looked at the call's paths with git."""
    ignored: tuple[int, ...] = ()
    """The `Path.key` of earlier calls' files that, as the same look showed, git ignores."""
    uncounted: bool = False
    """The look did not finish, so a folder stands as one file."""
    move: Move | None = None
    only_reads: bool = False
    """A shell command that surely changes no file."""
    measured: bool = False
    """Its changes were taken from checkpoints, and came as `FilesChanged`."""
    inert: bool = False
    """Its result tells the model nothing, as when it only returns its own arguments."""
    timeout_ms: int = 0
    """How long the model has chosen to wait for a shell command, or 0 if it left that to the harness."""

    @property
    def changed(self) -> Touched:
        """Returns the files that the call changes: those that git confirmed, or else those that it names."""
        return self.touched or Touched(self.writes)

    @property
    def guarded(self) -> bool:
        return not (self.nested or self.exempt)
