"""How a tool is described, and how a call is read with that description.

Each harness has a table of tools in its `Traits`, which `[tools.NAME]` in the settings extends.
"""

import ntpath
import posixpath
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from policies import shell
from policies.events import Call, Kind, Path, Scalar
from policies.units import digest

SHOWN_CHARS = 300


class Tool(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a tool does, and where its arguments say so.

    Apart from `kind`, `syntax`, `text_optional`, `variants` and `many`, each field names arguments of the tool.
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

    def __post_init__(self) -> None:
        needed = {"write": "path", "read": "path", "shell": "command"}.get(self.kind)
        if needed and not getattr(self, needed):
            raise ValueError(f'kind = "{self.kind}" needs {needed}, the name of the argument that holds the {needed}')

    def required_field(self) -> str:
        """The argument without which a call cannot succeed, if there is one."""
        return self.selector or self.command or self.path

    def text_fields(self) -> set[str]:
        """The arguments that have to travel as text."""
        own = {self.path, self.command, self.workdir, self.background, self.selector} - {""}
        return own.union(*(variant.text_fields() for variant in self.variants.values()))


def _shell(syntax: Literal["bash", "other"]) -> Tool:
    return Tool(
        "shell",
        command="command",
        syntax=syntax,
        workdir="workdir",
        background="run_in_background",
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
        """An absolute path, spelled one way for each file."""
        if self.windows:
            return ntpath.normcase(ntpath.normpath(ntpath.join(self.cwd, *parts)))
        path = posixpath.normpath(posixpath.join(self.cwd, *parts))
        return path[1:] if path.startswith("//") else path  # normpath keeps two leading slashes

    def holds(self, resolved: str) -> bool:
        """Whether a resolved path is inside the workspace."""
        separator = "\\" if self.windows else "/"
        return resolved.startswith(self.resolve(self.workspace).rstrip(separator) + separator)


def describe(
    call: Call, tool: Tool, text: Mapping[str, Scalar], sizes: Mapping[str, int | None], folder: Folder
) -> Call:
    """Adds what the table can read off a call's arguments. A malformed call comes back as it was."""
    if tool.selector:
        tool = tool.variants.get(str(text.get(tool.selector)), OTHER)
    if tool.kind == "other":
        return call
    if tool.kind == "shell":
        return _describe_shell(call, tool, text, folder)
    if tool.kind in ("wait", "ask"):
        return replace(call, kind=tool.kind, waits=tool.kind == "wait")
    path = text.get(tool.path)
    if not isinstance(path, str) or not path.strip():
        return call
    if tool.kind == "read":
        return replace(call, kind="read", path=digest(folder.resolve(path)))
    size = sizes.get(tool.text, 0 if tool.text_optional or not tool.text else None)
    if size is None:
        return call
    names = [line for line in path.split("\n") if line.strip()] if tool.many else [path]
    shown = {digest(folder.resolve(name)): name[:SHOWN_CHARS] for name in names}
    writes = tuple(Path(key, name) for key, name in shown.items())
    return replace(call, kind="write", path=writes[0].key if len(writes) == 1 else None, writes=writes, size=size)


def _describe_shell(call: Call, tool: Tool, text: Mapping[str, Scalar], folder: Folder) -> Call:
    command = text.get(tool.command)
    if not isinstance(command, str):
        return call
    script = shell.read(command, bash=tool.syntax == "bash")
    workdir = str(text.get(tool.workdir, ""))
    targets = {target: folder.resolve(workdir, target) for target in script.writes}
    inside = {target: resolved for target, resolved in targets.items() if folder.holds(resolved)}
    writes = {resolved: Path(digest(resolved), target[:SHOWN_CHARS]) for target, resolved in inside.items()}
    return replace(
        call,
        kind="shell",
        writes=tuple(writes.values()),
        size=sum(size for target, size in script.heredocs if target in inside),
        program=script.program,
        head=digest(script.head),
        waits=script.sleeps,
        background=text.get(tool.background) is True,
    )
