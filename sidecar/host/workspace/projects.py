"""What a project is: the git repository around a folder, its worktrees included, or else the folder."""

import os
from pathlib import Path

POINTER_BYTES = 4096


def project_of(folder: Path | str) -> str:
    """The project of a folder on this machine, with links resolved. It reads a few small files and runs no program."""
    start = Path(os.path.realpath(folder))
    for top in (start, *start.parents):
        marker = top / ".git"
        if os.path.isfile(marker / "HEAD"):  # noqa: PTH113 (Path.is_file raises in a folder that may not be read)
            return str(top)
        if pointer := first_line(marker).removeprefix("gitdir:").strip():
            return str(_main_repository(marker, top / pointer) or top)
    return str(start)


def git_folders(top: Path) -> tuple[Path, Path]:
    """Returns a working tree's own git folder, and the one that holds its objects and branches."""
    own = top / ".git"
    if pointer := first_line(own).removeprefix("gitdir:").strip():
        own = top / pointer
    return own, own / first_line(own / "commondir")


def _main_repository(marker: Path, git_dir: Path) -> Path | None:
    """Returns the repository that lists this `.git` file as a worktree's, if there is one.

    A submodule is a project of its own, and a file in a workspace must not be able to claim another project's settings.
    """
    if not (pointer := first_line(git_dir / "commondir")):
        return None
    common = Path(os.path.realpath(git_dir / pointer))
    is_listed = Path(os.path.realpath(git_dir)).parent == common / "worktrees"
    if not is_listed or Path(os.path.realpath(git_dir / first_line(git_dir / "gitdir"))) != marker:
        return None
    return common.parent if common.name == ".git" else common


def first_line(file: Path) -> str:
    try:
        if not file.is_file():
            return ""
        with file.open("rb") as opened:
            return os.fsdecode(opened.readline(POINTER_BYTES)).replace("\0", "").strip()
    except OSError:
        return ""
