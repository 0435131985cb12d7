"""Answers `inspect`: what is at some paths, and what git makes of it. The twin of bridge/src/inspect.js."""

import os
import stat
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from policies.tools import MAX_FILES
from policies.touched import MAX_PATHS, TRACKED, Found

# The agent can edit the repository's settings, so nothing that they name may run: no monitor, hook or fetch.
GIT = ("git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
GIT_ENV = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
LIST = ("--literal-pathspecs", "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", "--")
GIT_SHARE = 0.8
"""Of the time, git gets this much, and a count without it the rest."""


class Inspected(NamedTuple):
    """The fields to add to the question when it is asked again."""

    found: list[Found]
    uncounted: bool = False


class _Place(NamedTuple):
    path: str
    real: Path
    kind: Literal["missing", "file", "folder"]


def inspect(paths: list[str], timeout_ms: float) -> Inspected:
    """Lists the files at some paths, within `timeout_ms`. It never raises, and finds nothing outside a repository.

    If git fails or is too slow, every file on disk is taken for a tracked one.
    """
    deadline = time.monotonic() + GIT_SHARE * timeout_ms / 1000
    found: list[Found] = []
    repositories: dict[Path | None, list[_Place]] = defaultdict(list)
    try:
        for path in paths[:MAX_PATHS]:
            place = _locate(path)
            folders = [place.real, *place.real.parents] if place.kind == "folder" else place.real.parents
            repositories[next((each for each in folders if os.path.lexists(each / ".git")), None)].append(place)
        if not any(repositories):
            return Inspected([])
        for root, places in repositories.items():
            for place, ignored, names in _ask_git(root, places, deadline) if root else _outside(places):
                found.append(_describe(place, ignored, names, MAX_FILES - sum(len(each.files) for each in found)))
                if time.monotonic() > deadline:
                    raise TimeoutError
    except FileNotFoundError:
        return Inspected([])
    except (OSError, ValueError, subprocess.SubprocessError):
        done = {each.path for each in found}
        for place in (place for places in repositories.values() for place in places if place.path not in done):
            if (room := MAX_FILES - sum(len(each.files) for each in found)) > 0:
                found.append(_describe(place, False, dict.fromkeys(_on_disk(place), True), room))
        return Inspected(found, uncounted=True)
    return Inspected(found)


def _locate(path: str) -> _Place:
    """Resolves a path's links, except in its last name: removing a link leaves what it points to."""
    real = Path(os.path.realpath(Path(path).parent), Path(path).name)
    try:
        return _Place(path, real, "folder" if stat.S_ISDIR(real.lstat().st_mode) else "file")
    except OSError:
        return _Place(path, real, "missing")


def _outside(places: list[_Place]) -> Iterator[tuple[_Place, bool, dict[str, bool]]]:
    """Lists the places that are in no repository. They matter only as the source of a copy."""
    return ((place, False, _on_disk(place)) for place in places)


def _ask_git(root: Path, places: list[_Place], deadline: float) -> Iterator[tuple[_Place, bool, dict[str, bool]]]:
    """Each place, whether it is ignored, and its files, each with whether it is tracked."""
    names = [place.real.relative_to(root).as_posix() for place in places]
    present = [name for name, place in zip(names, places, strict=True) if place.kind != "missing"]
    asked = "".join(f"./{name}\0" for name in names if name != ".")
    ignored = set(_git(root, ("check-ignore", "-z", "--stdin"), asked, deadline))
    listed = {line[2:]: line[0] != "?" for line in _git(root, (*LIST, *present), "", deadline)} if present else {}
    for name, place in zip(names, places, strict=True):
        files = {"": listed.get(name, False)} if place.kind == "file" else {}
        if place.kind == "folder":
            prefix = "" if name == "." else f"{name}/"
            files = {file[len(prefix) :]: tracked for file, tracked in listed.items() if file.startswith(prefix)}
        is_ignored = f"./{name}" in ignored and not any(files.values())
        yield place, is_ignored, _on_disk(place) if is_ignored else files


def _git(root: Path, arguments: tuple[str, ...], stdin: str, deadline: float) -> list[str]:
    done = subprocess.run(
        [*GIT, "-C", root, *arguments],
        input=os.fsencode(stdin),
        capture_output=True,
        cwd=root.anchor,
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | GIT_ENV,
        timeout=max(0, deadline - time.monotonic()),
    )
    if (arguments[0], done.returncode) != ("check-ignore", 1):  # its status when nothing is ignored
        done.check_returncode()
    return done.stdout.decode(errors="replace").split("\0")[:-1]


def _on_disk(place: _Place) -> dict[str, bool]:
    if place.kind != "folder":
        return {"": False} if place.kind == "file" else {}
    walked = islice(os.walk(place.real), MAX_FILES)
    files = (Path(folder, name).relative_to(place.real).as_posix() for folder, _, names in walked for name in names)
    return {os.fsencode(file).decode(errors="replace"): False for file in islice(files, MAX_FILES)}


def _describe(place: _Place, ignored: bool, names: dict[str, bool], room: int) -> Found:
    listed = sorted(names, key=lambda name: not names[name])[: max(room, 1)]
    files = {name: TRACKED if names[name] else _age(place.real / name) for name in listed}
    return Found(place.path, place.kind, ignored, files, len(names) - len(listed))


def _age(file: Path) -> int:
    """Milliseconds since the file was made, or else last written. An unreadable file counts as tracked."""
    try:
        status = file.lstat()
    except OSError:
        return TRACKED
    return max(0, round((time.time() - getattr(status, "st_birthtime", status.st_mtime)) * 1000))
