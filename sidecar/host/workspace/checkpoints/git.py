"""Runs git for checkpoints. Only plumbing is used that writes nothing to a project and runs no filter or driver."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import IO, cast

from sidecar.host.workspace.checkpoints.records import TooBigError, UnprotectedError
from sidecar.host.workspace.git_files import GIT, GIT_ENV
from sidecar.host.workspace.projects import git_folders

TOO_SLOW = "saving it takes too long"
NO_GIT = "git is not installed, or not on the PATH"
UNFILTERED = ":(attr:!filter !working-tree-encoding !ident)"
_INDEX_ENTRY = re.compile(rb"1[02]0\d{3} ([0-9a-f]{40}) 0\t([^\0]*)\0  (ctime: .*\n.*)\n.*\n.*\n  size: (\d+)\t.*\n")
_TIMES, _NS = b"ctime: %d:%d\n  mtime: %d:%d", 10**9

IndexEntry = tuple[bytes, bytes, bytes, bytes]
"""A blob's id in hex, the path, and the file's times and size when git last looked."""


class GitError(UnprotectedError):
    """Git ended with an error, as it does in a damaged repository."""


class Git:
    """Git on one repository, until a deadline of `time.monotonic`."""

    def __init__(self, git_dir: Path, deadline: float, work_tree: Path | None = None) -> None:
        self.git_dir, self.deadline, self.work_tree = git_dir, deadline, work_tree

    @classmethod
    def of(cls, top: Path, deadline: float) -> "Git":
        return cls(git_folders(top)[0], deadline, top)

    @contextmanager
    def start(self, *arguments: str | bytes, env: dict[str, str] | None = None) -> Iterator["subprocess.Popen[bytes]"]:
        """Starts git with pipes to it, and ends it at the end of the block."""
        tree = ("-C", str(self.work_tree), "--work-tree=.") if self.work_tree else ()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        try:
            process = subprocess.Popen(
                [*GIT, "--no-replace-objects", f"--git-dir={self.git_dir}", *tree, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=inherited | GIT_ENV | (env or {}),
                umask=0o077,
                process_group=0,
            )
        except FileNotFoundError:
            raise UnprotectedError(NO_GIT) from None
        # Popen's own timeout waits by sleeping, which would add a millisecond to each run.
        timer = threading.Timer(min(self.deadline - time.monotonic(), threading.TIMEOUT_MAX), _kill, [process])
        timer.daemon = True
        timer.start()
        with suppress(BrokenPipeError), process:
            try:
                yield process
            except BrokenPipeError:
                raise self.failure() from None
            finally:
                timer.cancel()
                _kill(process)

    def run(self, *arguments: str | bytes, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        with self.start(*arguments, env=env) as process:
            return self.finish(process, stdin)

    def finish(self, process: "subprocess.Popen[bytes]", stdin: bytes = b"") -> bytes:
        output = process.communicate(stdin)[0]
        if process.returncode:
            raise self.failure()
        return output

    def failure(self) -> UnprotectedError:
        return TooBigError(TOO_SLOW) if time.monotonic() >= self.deadline else GitError("git ended with an error")

    def resolve(self, names: Sequence[bytes]) -> list[bytes]:
        """Returns the id of each object, such as `HEAD:a.py`, or nothing for one that does not exist."""
        asked = b"".join((b"?" if b"\n" in name else name) + b"\n" for name in names)
        lines = self.run("cat-file", "--buffer", "--batch-check=%(objectname)", stdin=asked).split(b"\n")[:-1]
        return [b"" if b" " in line else bytes.fromhex(line.decode()) for line in lines]

    def index(self, *paths: bytes) -> "Index":
        """Reads the index, or the part at some paths. A repository that git cannot read has an empty one."""
        specs = [UNFILTERED.encode().replace(b"(", b"(literal,") + path for path in paths] or [UNFILTERED.encode()]
        try:
            written = (self.git_dir / "index").stat().st_mtime_ns
            return Index(_INDEX_ENTRY.findall(self.run("ls-files", "-z", "--stage", "--debug", "--", *specs)), written)
        except (GitError, OSError):
            return Index([], 0)

    def tracks(self, path: bytes) -> bool:
        """Tells whether the index has any file at or under a path."""
        try:
            return bool(self.run("--literal-pathspecs", "ls-files", "-z", "--", path))
        except GitError:
            return False


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Kills git with its children. Where `git` is a script, the real one would live on and hold the pipes open."""
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses for a group that has only a zombie
            os.killpg(process.pid, signal.SIGKILL)


class Index:
    """The files in a repository's index that pass through no filter."""

    def __init__(self, entries: list[IndexEntry], written: int) -> None:
        self.entries = {entry[1]: entry for entry in entries}
        self.written = written

    def blob(self, path: bytes, status: os.stat_result) -> bytes:
        """Returns the hex id of a file's blob, if the file is untouched since git read it."""
        entry, ctime, mtime = self.entries.get(path), status.st_ctime_ns, status.st_mtime_ns
        if not entry or ctime >= self.written or int(entry[3]) != status.st_size:
            return b""
        return entry[0] if entry[2] == _TIMES % (ctime // _NS, ctime % _NS, mtime // _NS, mtime % _NS) else b""


class IgnoreRules(ExitStack):
    """Asks git, path by path, what a tree ignores. With no sound repository, its .gitignore files still count."""

    def __init__(self, project: Git, store: Path) -> None:
        super().__init__()
        self._choices = [project, Git(store, project.deadline, project.work_tree)]
        self._process: subprocess.Popen[bytes] | None = None

    def match(self, path: bytes) -> bool:
        while self._choices:
            if not self._process:
                asking = self._choices[0].start("check-ignore", "-z", "--stdin", "--no-index", "-v", "-n")
                self._process = self.enter_context(asking)
            with suppress(BrokenPipeError):
                os.write(cast(IO[bytes], self._process.stdin).fileno(), b"./" + path + b"\0")
            answer = b""
            while answer.count(b"\0") < 4 and (more := cast(BufferedReader, self._process.stdout).read1()):
                answer += more
            if answer.count(b"\0") == 4:
                return answer.split(b"\0")[2][:1] not in (b"", b"!")
            self._process = None
            if isinstance(failure := self._choices.pop(0).failure(), TooBigError):
                raise failure
        return False
