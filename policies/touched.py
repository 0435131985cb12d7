"""Counts the files that a call changes, from what the bridge has found at its paths with git.

Asking costs a second question and a git process. So a plain write is not asked about while the budget is sure to
admit it; the first call that is asked about covers the earlier writes too.
"""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from policies import budget
from policies.calls import Call, Path, Touched
from policies.policy import Policy
from policies.tools import LOST, MAX_DIRECTORY, MAX_FILES, Folder, Reading, Target
from policies.units import digest

MAX_PATHS = 256
MAX_UNCHECKED = 64
TRACKED = -1

Name = Annotated[str, Meta(max_length=MAX_DIRECTORY)]
Age = Annotated[int, Meta(ge=TRACKED, le=2**53)]


class Found(Struct, frozen=True, gc=False, omit_defaults=True):
    """What is at a path that the daemon asked about."""

    path: Name
    kind: Literal["missing", "file", "folder"] = "missing"
    ignored: bool = False
    """git ignores it, and tracks nothing in it."""
    files: Annotated[dict[Name, Age], Meta(max_length=MAX_FILES)] = {}
    """The files in a folder, or "" for a file itself. Each with its age in milliseconds, or `TRACKED`."""
    more: Annotated[int, Meta(ge=0, le=2**32)] = 0
    """How many are not listed. Tracked files are listed first."""


class Allowance(NamedTuple):
    """What can be written before git has to be asked."""

    files: int
    mutations: int
    size: int
    shared: bool
    """It is for a tree of sessions."""


def allowance(table: Callable[[Policy[Any, Any]], Any], call: Call) -> Allowance | None:
    """Returns the budget's limits, or None if this call's files cannot matter. `table` gives a policy's settings."""
    limits: budget.Settings = table(budget.POLICY)
    if not (limits.enabled and limits.git) or limits.action == "off" or (call.kind == "shell" and not limits.shell):
        return None
    return Allowance(limits.max_files, limits.max_mutations, limits.max_bytes, limits.scope == "prompt")


class Tally(Struct, gc=False, omit_defaults=True):
    """The most that a prompt can have been charged, and the paths that git has not been asked about."""

    prompt: int = 0
    files: int = 0
    mutations: int = 0
    size: int = 0
    unchecked: list[str] = []

    def note(self, reading: Reading, prompt: int, allowed: Allowance) -> bool:
        """Counts a call, and says whether git has to be asked before it is judged."""
        self._join(prompt)
        self.add(sum(target.change.path not in self.unchecked for target in reading.targets), prompt)
        self.size += reading.call.size
        plain = [target.change.path for target in reading.targets if target.change.how == "write" and _askable(target)]
        self.unchecked = list(dict.fromkeys(self.unchecked + plain))[-MAX_UNCHECKED:]
        folders = any(target.change.how != "write" for target in reading.targets)
        near = self.files > allowed.files or self.mutations > allowed.mutations or self.size > allowed.size
        return folders or near or prompt < self.prompt or len(self.unchecked) == MAX_UNCHECKED

    def add(self, files: int, prompt: int) -> None:
        """Counts one mutation."""
        self._join(prompt)
        self.files += files
        self.mutations += 1

    def _join(self, prompt: int) -> None:
        if prompt > self.prompt:
            self.prompt, self.files, self.mutations, self.size, self.unchecked = prompt, 0, 0, 0, []

    def settle(self, found: Mapping[str, Found]) -> frozenset[int]:
        """Strikes off the paths that git was asked about, and returns the keys of those that it ignores."""
        ignored = frozenset(digest(path) for path in self.unchecked if path in found and found[path].ignored)
        self.unchecked = [path for path in self.unchecked if found and path not in found]
        return ignored


def to_inspect(targets: Iterable[Target], unchecked: list[str], folder: Folder) -> list[str]:
    """Returns the paths to ask git about, those that may be folders first."""
    paths: list[str] = []
    for target in sorted(filter(_askable, targets), key=lambda target: target.change.how == "write")[:MAX_PATHS]:
        change = target.change
        paths += [change.path, change.source, _inside(target, folder) if change.how != "write" else ""]
    wanted = list(dict.fromkeys(path for path in paths if 0 < len(path) <= MAX_DIRECTORY))
    return list(dict.fromkeys(wanted[: MAX_PATHS - len(unchecked)] + unchecked))


def count(targets: Iterable[Target], found: Mapping[str, Found], folder: Folder, prompt_age: int) -> Touched:
    """Returns the files to charge. A path that git was not asked about counts as one file."""
    files: dict[int, Path] = {}
    more = 0
    copied: set[str] = set()
    for target in sorted(targets, key=lambda target: target.change.how == "remove"):
        if target.change.how == "remove" and target.change.path in copied:
            continue  # a file that only moves counts once
        at = found.get(target.change.path)
        base, names, unlisted = target.change.path, [""], 0
        if at and target.change.how == "remove":
            names, unlisted = _removed(at, found.get(_inside(target, folder)), prompt_age)
        elif at and target.change.how == "copy":
            base, names, unlisted = _copied(target, at, found, folder)
            copied |= {target.change.source} if names else set()
        elif at and at.ignored:
            names = []
        room = max(0, MAX_FILES - len(files))
        keys = [digest(folder.resolve(base, name)) for name in names[:room]]
        files |= {key: Path(key, target.path.shown) for key in keys}
        more += unlisted + len(names) - len(keys)
    return Touched(tuple(files.values()), more)


def without(changed: Touched, keys: Set[int]) -> Touched:
    return Touched(tuple(path for path in changed.files if path.key not in keys), changed.more)


def _askable(target: Target) -> bool:
    """Whether the target is surely a path. The request is stored, so it must never hold part of a command."""
    change = target.change
    return change.sure and LOST not in change.path + change.source and len(change.path) <= MAX_DIRECTORY


def _inside(target: Target, folder: Folder) -> str:
    """Returns where a copy lands in a folder. An ignore rule like `build/` matches only a path inside it."""
    name = (target.change.source or target.change.path).replace("\\", "/").rpartition("/")[2]
    return folder.resolve(target.change.path, name)


def _removed(at: Found, inside: Found | None, prompt_age: int) -> tuple[list[str], int]:
    if at.ignored:
        return [], 0
    if at.kind == "missing":  # the command may make it first, or run elsewhere than it seems to
        return [] if inside and inside.ignored else [""], 0
    older = [name for name, age in at.files.items() if age == TRACKED or age >= prompt_age]
    return older, at.more if older or not at.files else 0


def _copied(target: Target, at: Found, found: Mapping[str, Found], folder: Folder) -> tuple[str, list[str], int]:
    source, nested = found.get(target.change.source), _inside(target, folder)
    inside = found.get(nested)
    if at.kind == "folder" and target.change.nests and target.change.source:
        base, ignored = nested, bool(inside and inside.ignored)
    else:
        new_folder = at.kind == "missing" and source and source.kind == "folder" and not source.ignored
        base, ignored = at.path, at.ignored or bool(new_folder and inside and inside.ignored)
    if ignored:
        return base, [], 0
    return (base, list(source.files), source.more) if source and source.kind == "folder" else (base, [""], 0)
