"""Turns a tool call's arguments into a `Call`, using a `Tool` that says which argument holds what.

Each harness has a table of tools in its `Traits`, which `[tools.NAME]` in the settings extends.
"""

import ntpath
import posixpath
from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from policies import shell
from policies.calls import Move
from policies.events import Call, Kind, Path, Scalar
from policies.units import digest

SHOWN_CHARS = 300
MAX_FILES = 1_000
MAX_DIRECTORY = 4_096
"""No system runs a command in a directory with a longer name."""
UNSHOWN = "a file that the command names"
LOST = "\0"
"""Begins the name that stands for a directory which cannot be told."""
OPENED = ""
"""Among a session's shells: the terminal that was opened last, until its name is first seen."""


class Tool(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a tool does, and where its arguments say so.

    Apart from `kind`, `syntax`, `text_optional`, `variants`, `many`, `opens_terminal` and `inert`, each field names
    arguments of the tool.
    """

    kind: Kind = "other"
    path: str = ""
    text: str = ""
    """Holds the new text of a write."""
    text_optional: bool = False
    command: str = ""
    syntax: Literal["bash", "other"] = "bash"
    workdir: str = ""
    background: str = ""
    ignore: tuple[str, ...] = ()
    """Left out when two calls are compared."""
    selector: str = ""
    """Its value picks one of `variants`."""
    variants: "dict[str, Tool]" = {}
    many: bool = False
    """`path` holds a path on each line, as for a patch. Each file is counted once."""
    terminal: str = ""
    """Says which terminal `command` is typed into. Each keeps its directory."""
    opens_terminal: bool = False
    fresh_with: str = ""
    """A shell that has neither this argument nor `background` keeps its directory between calls."""
    timeout: str = ""
    """Holds the milliseconds for which a shell waits for its command."""
    moves: str = ""
    """With `many`: holds the old and the new path of each file that moves, each on a line."""
    inert: bool = False
    """Its result tells the model nothing, so calling it is no progress."""

    def __post_init__(self) -> None:
        needed = {"write": "path", "read": "path", "shell": "command"}.get(self.kind)
        if needed and not getattr(self, needed):
            raise ValueError(f'kind = "{self.kind}" needs {needed}, the name of the argument that holds the {needed}')

    def required_field(self) -> str:
        """Returns the argument without which a call cannot succeed, if there is one."""
        return self.selector or self.command or self.path

    def may_write(self) -> bool:
        return self.kind in ("write", "shell") or any(variant.may_write() for variant in self.variants.values())

    def text_fields(self) -> set[str]:
        """Returns the arguments that a bridge has to send as text."""
        own = {self.path, self.command, self.workdir, self.background, self.selector, self.terminal}
        own = (own | {self.timeout, self.moves}) - {""}
        return own.union(*(variant.text_fields() for variant in self.variants.values()))


def _shell(syntax: Literal["bash", "other"]) -> Tool:
    return Tool(
        "shell",
        command="command",
        syntax=syntax,
        workdir="workdir",
        background="run_in_background",
        timeout="timeoutMs",
        ignore=("description",),
    )


_REPLACE = Tool("write", "path", "new_str", text_optional=True)
TOOLS = {
    "write": Tool("write", "file_path", "content"),
    "edit": Tool("write", "file_path", "new_string"),
    "read": Tool("read", "file_path"),
    "str_replace_editor": Tool(
        selector="command",
        variants={
            "create": Tool("write", "path", "file_text"),
            "str_replace": _REPLACE,
            "insert": _REPLACE,
            "view": Tool("read", "path"),
        },
    ),
    "bash": _shell("bash"),
    "pwsh": _shell("other"),
    "run_code": Tool(ignore=("description",)),
    "todo_write": Tool(inert=True),
    "job_output": Tool("wait"),
    "job_list": Tool("wait"),
    "list_agents": Tool("wait"),
    "ask_user_question": Tool("ask"),
}
"""The common tool names. A harness's table may build on them, and they are `Trial`'s default."""
OTHER = Tool()
"""Stands for a tool that is not in the table."""


class Folder(Struct, frozen=True, gc=False):
    """Where a call runs, on the harness's machine."""

    cwd: str
    workspace: str
    windows: bool = False

    def resolve(self, *parts: str) -> str:
        """Returns an absolute path, spelled one way for each file."""
        if self.windows:
            return ntpath.normcase(ntpath.normpath(ntpath.join(self.cwd, *parts)))
        path = posixpath.normpath(posixpath.join(self.cwd, *parts))
        return path[1:] if path.startswith("//") else path  # normpath keeps two leading slashes

    def holds(self, resolved: str) -> bool:
        """Whether a resolved path is inside the workspace."""
        separator = "\\" if self.windows else "/"
        return resolved.startswith(self.resolve(self.workspace).rstrip(separator) + separator)


class Target(NamedTuple):
    """A change that a call names, with its paths resolved."""

    change: shell.Change
    path: Path


class Reading(NamedTuple):
    call: Call
    targets: tuple[Target, ...] = ()


def describe(
    call: Call, tool: Tool, text: Mapping[str, Scalar], sizes: Mapping[str, int | None], folder: Folder
) -> Call:
    """Adds what the table can read off a call's arguments. A malformed call comes back as it was."""
    return read_call(call, tool, text, sizes, folder, {}).call


def read_call(
    call: Call,
    tool: Tool,
    text: Mapping[str, Scalar],
    sizes: Mapping[str, int | None],
    folder: Folder,
    shells: Mapping[str, str],
) -> Reading:
    """Like `describe`, in a session whose shells have moved to these directories."""
    if tool.selector:
        tool = tool.variants.get(str(text.get(tool.selector)), OTHER)
    if tool.opens_terminal:
        directory = folder.resolve(str(text.get(tool.workdir, "")))[:MAX_DIRECTORY]
        return Reading(replace(call, move=Move(OPENED, directory, unless_failed=True)))
    if tool.kind == "other":
        return Reading(replace(call, inert=True) if tool.inert else call)
    if tool.kind == "shell":
        name = _kept_shell(call, tool, text, sizes)
        directory = shells.get(name) or (shells.get(OPENED, "") if tool.terminal else "") if name else ""
        return _read_shell(call, tool, text, replace(folder, cwd=directory or folder.cwd), name)
    if tool.kind in ("wait", "ask"):
        return Reading(replace(call, kind=tool.kind, waits=tool.kind == "wait"))
    path = text.get(tool.path)
    if not isinstance(path, str) or not path.strip():
        return Reading(call)
    if tool.kind == "read":
        return Reading(replace(call, kind="read", path=digest(folder.resolve(path))))
    size = sizes.get(tool.text, 0 if tool.text_optional or not tool.text else None)
    if size is None:
        return Reading(call)
    names = path.strip("\n").split("\n", MAX_FILES)[:MAX_FILES] if tool.many else [path]
    files = {folder.resolve(name): name[:SHOWN_CHARS] for name in names if name.strip()}
    moving = [folder.resolve(name) for name in str(text.get(tool.moves, "")).splitlines()[:MAX_FILES]]
    sources = {new: old for old, new in zip(moving[::2], moving[1::2], strict=False) if old != new}
    targets = tuple(
        Target(shell.Change(file, source=sources.get(file, "")), Path(digest(file), shown))
        for file, shown in files.items()
    )
    writes = tuple(target.path for target in targets)
    only = writes[0].key if len(writes) == 1 else None
    return Reading(replace(call, kind="write", path=only, writes=writes, size=size), targets)


def _kept_shell(call: Call, tool: Tool, text: Mapping[str, Scalar], sizes: Mapping[str, int | None]) -> str:
    """Returns a name for the shell that runs the call, or nothing if that shell does not keep its directory."""
    if tool.terminal:
        return f"{call.tool}/{digest(str(text.get(tool.terminal)))}"
    return call.tool if tool.fresh_with and tool.fresh_with not in sizes and not call.can_background else ""


def _read_shell(call: Call, tool: Tool, text: Mapping[str, Scalar], folder: Folder, kept: str) -> Reading:
    command = text.get(tool.command)
    if not isinstance(command, str):
        return Reading(call)
    bash = tool.syntax == "bash"
    script = shell.read_typed(command) if tool.terminal and bash else shell.read(command, bash=bash, stays=bool(kept))
    call = replace(
        call,
        kind="shell",
        program=script.program if bash or not tool.terminal else "",
        head=script.key,
        waits=script.sleeps or (bool(tool.terminal) and not command.strip()),
        background=text.get(tool.background) is True,
        may_write=script.unseen,
        only_reads=script.only_reads,
        inert=script.inert,
        timeout_ms=timeout if type(timeout := text.get(tool.timeout)) is int and 0 < timeout < 2**53 else 0,
    )
    folder = replace(folder, cwd=folder.resolve(str(text.get(tool.workdir, ""))))
    if len(folder.cwd) > MAX_DIRECTORY:
        return Reading(call)
    workspace, named = folder.resolve(folder.workspace), set(script.writes)
    targets, writes, inside = [], {}, set()
    for change in script.changes:
        file = folder.resolve(change.path)
        if (held := folder.holds(file)) or (file == workspace and change.how != "write"):
            path = Path(digest(file), change.path[:SHOWN_CHARS] if change.sure else UNSHOWN)
            source = change.source and folder.resolve(change.source)
            targets.append(Target(replace(change, path=file, source=source), path))
            if held and change.path in named:
                writes[file] = path
                inside.add(change.path)
    size = sum(size for target, size in script.heredocs if target in inside)
    move = Move(kept, _destination(script, folder, call), script.only_moves) if kept else None
    return Reading(replace(call, writes=tuple(writes.values()), size=size, move=move), tuple(targets))


def _destination(script: shell.Script, folder: Folder, call: Call) -> str:
    """Returns the shell's next directory. An unknown one is put inside the workspace, so that writes still count."""
    directory = script.ends_in and folder.resolve(script.ends_in)
    if directory is None or len(directory) > MAX_DIRECTORY:
        return folder.resolve(folder.workspace, f"{LOST}{call.key}")
    return directory
