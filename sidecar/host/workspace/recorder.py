"""Records prompts and tool calls in checkpoints, for every harness.

The gateway calls `record` on a thread. A client that has no gateway runs this module as a program, which answers each
line of JSON with a line. Everything that lasts is on disk, so one may finish a call that the other began.
"""

import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from policies import shell
from policies.calls import Loss, Touched
from policies.calls import Path as ShownPath
from policies.discard import how_to_restore, lost_work
from policies.events import Scalar
from policies.tools import MAX_DIRECTORY, MAX_FILES, OTHER, Tool
from sidecar.host.workspace.checkpoints import Checkpoints, FileChange, Prompt
from sidecar.host.workspace.projects import project_of
from sidecar.host.workspace.session_files import RunningCall, SessionFile, forget_old_sessions, session_file
from sidecar.protocol.checkpoints import CheckpointSettings
from sidecar.protocol.wire import MAX_LOSSES

MOVED_ON_S = 5
"""Calls that are made together start within this time. An older one that is still open has been left behind."""
START_SLACK_S = 1
"""A harness notes a call's start, or reports an edit, up to this long after the fact."""


class Request(Struct, kw_only=True):
    op: Literal["prompt", "classify", "before", "wait", "after", "cancel", "end"]
    """A person's message; a call that may only read, is about to run, waits for approval, has run, or did not
    run; a turn's end."""
    session: str
    root: str
    workspace: str
    harness: str
    settings: CheckpointSettings
    pid: int = 0
    id: int = 0
    prompt: str = ""
    """The harness's own name for a new prompt, if it has one."""
    call: str = ""
    outer_call: str = ""
    """A command that turned out only to carry this call."""
    writer: Tool = OTHER
    text: dict[str, Scalar] = {}
    cwd: str = ""
    again: bool = False
    """The call has waited since its first `before`, and has been judged already."""
    background: bool = False
    ran_at: float = 0
    """When the call began to run, in seconds, if the harness says so."""
    omits_ends: bool = False
    """The harness does not report the end of a call that fails or that the agent leaves running."""


class Reply(Struct, omit_defaults=True):
    id: int = 0
    saved: bool = False
    """The call has a checkpoint, so `after` or `cancel` has to follow."""
    only_reads: bool = False
    """The call needs no checkpoint."""
    losses: list[Loss] = []
    changes: list[dict[str, Any]] = []
    """The fields of `changes` events."""
    tell: list[str] = []
    """For the person."""


class Classified(NamedTuple):
    """A call's tool, its command, and what that shows."""

    tool: Tool
    command: str
    script: shell.Script
    only_reads: bool


def classify(writer: Tool, text: dict[str, Scalar]) -> Classified:
    """Finds whether a call only reads. It is quick, and takes no lock or file."""
    tool = writer.variants.get(str(text.get(writer.selector)), OTHER) if writer.selector else writer
    command = str(text.get(tool.command, ""))
    script = shell.read(command, bash=tool.syntax == "bash")
    reading_command = tool.kind == "shell" and script.only_reads and not tool.terminal
    return Classified(tool, command, script, tool.kind == "read" or reading_command)


def record(data: Path, request: Request) -> Reply:
    """Carries out one request. It blocks, and never raises."""
    recording = _Recording(data, request)
    try:
        getattr(recording, request.op)()
    except Exception as error:  # the harness goes on, whatever went wrong
        recording.tell(f"A checkpoint failed ({type(error).__name__}), so `sidecar undo` may miss changes.")
    return recording.reply


class _Recording:
    """One request, with a method for each `op`."""

    def __init__(self, data: Path, request: Request) -> None:
        self.data, self.request, self.reply = data, request, Reply(request.id)

    def prompt(self) -> None:
        request = self.request
        with session_file(self.data, request.root) as state:
            key = f"{request.root} {request.prompt or time.time_ns()}"
            if key == state.prompt:
                return
            # A subagent's command may run on through the person's message.
            calls = {name: call for name, call in state.calls.items() if call.whole and not call.background}
            calls = calls if state.pid == request.pid and not request.omits_ends else {}
            state.prompt, state.prompt_began, state.pid = key, time.time(), request.pid
            state.calls, state.running, state.folders = calls, {request.session}, {request.workspace}
        self._tree(request.workspace).begin_prompt(self._prompt(state))
        for name, call in calls.items():
            self._tree(call.folder).before(self._prompt(state), name)

    def classify(self) -> Classified:
        found = classify(self.request.writer, self.request.text)
        self.reply.only_reads = found.only_reads
        return found

    def before(self) -> None:
        request = self.request
        tool, command, script, only_reads = self.classify()
        if only_reads:
            return
        cwd = Path(request.workspace, request.cwd, str(request.text.get(tool.workdir, "")))
        named = str(request.text.get(tool.path, ""))
        files = [cwd / name for name in (named.split("\n") if tool.many else [named]) if name.strip()]
        stays = script.detaches or bool(tool.terminal) or request.text.get(tool.background) is True
        call = RunningCall(request.session, self._folder(cwd), time.time(), tool.kind != "write", stays)
        state, tree = self._open(call), self._tree(call.folder)
        expected = [cwd / path for path in script.writes]
        saved = tree.before(self._prompt(state), request.call, None if call.whole else files, expected)
        self.reply.saved = saved.ok
        self.tell(saved.notice)
        self._report(tree, state, saved.files)
        if command and tool.syntax == "bash" and not request.again:
            from sidecar.host.workspace.losses import LossFinder  # most requests are spared its imports

            self.reply.losses = LossFinder(tree, state.prompt_began, state.began).find(command, cwd)

    def wait(self) -> None:
        """Takes the call that waits for approval or, if the harness does not name it, all that the session has open."""
        request = self.request
        with session_file(self.data, request.root) as state:
            own = {name: call for name, call in state.calls.items() if call.session == request.session}
        calls = {name: call for name, call in own.items() if request.call in ("", name) and not call.left_behind}
        for folder in {call.folder for call in calls.values()}:
            self._tree(folder).wait(self._prompt(state), calls)

    def after(self) -> None:
        with session_file(self.data, self.request.root) as state:
            call = state.calls.pop(self.request.call, None)
        if call:
            request = self.request
            began = request.ran_at or (0 if call.whole else time.time())  # an edit takes no time
            background, ran_at = request.background or call.background, began and began - START_SLACK_S
            self._compare(state, request.call, call, background=background, ran_at=ran_at)

    def cancel(self) -> None:
        with session_file(self.data, self.request.root) as state:
            call = state.calls.pop(self.request.call, None)
        if call:
            self._tree(call.folder).cancel(self._prompt(state), self.request.call)

    def end(self) -> None:
        session = self.request.session
        with session_file(self.data, self.request.root) as state:
            ended = state.running == {session}
            state.running.discard(session)
            left = {name: state.calls.pop(name) for name, call in list(state.calls.items()) if call.session == session}
        for name, call in left.items():
            if not call.left_behind:
                self._compare(state, name, call, background=True)
        for tree in map(self._tree, state.folders if ended else ()):
            self._report(tree, state, tree.end_prompt(self._prompt(state)).files)
        if ended:
            forget_old_sessions(self.data, self.request.settings.keep_days)

    def tell(self, text: str) -> None:
        if text:
            self.reply.tell.append(f"dsh-sidecar: {_printable(text)}")

    def _open(self, call: RunningCall) -> SessionFile:
        """Notes a new call, and settles the session's earlier ones whose end will not be reported."""
        request = self.request
        with session_file(self.data, request.root) as state:
            outer = state.calls.pop(request.outer_call, None)
            own = {name: each for name, each in state.calls.items() if each.session == call.session}
            old = {name: each for name, each in own.items() if each.began < call.began - MOVED_ON_S}
            left = {name: each for name, each in old.items() if request.omits_ends and not each.left_behind}
            left.pop(request.call, None)
            for each in left.values():
                each.left_behind = True
            state.calls[request.call], state.pid = call, request.pid
            state.running.add(request.session)
            state.folders.add(call.folder)
        if outer:
            self._tree(outer.folder).cancel(self._prompt(state), request.outer_call)
        for name, each in left.items():
            self._compare(state, name, each, background=True)
        return state

    def _compare(
        self, state: SessionFile, name: str, call: RunningCall, *, background: bool, ran_at: float = 0
    ) -> None:
        tree = self._tree(call.folder)
        outcome = tree.after(self._prompt(state), name, background=background, ran_at=ran_at)
        self.tell(outcome.notice)
        if outcome.ok and call.whole:  # a write or an edit names its file, so the daemon knows it
            self._report(tree, state, outcome.files, name, outcome.lost)

    def _report(
        self,
        tree: Checkpoints,
        state: SessionFile,
        files: Sequence[FileChange],
        call: str = "",
        lost: Sequence[str] = (),
    ) -> None:
        """Adds a `changes` event for the files that the budget counts."""
        counted = list(dict.fromkeys(file.path for file in files if not (file.ignored or file.by_git or file.moved)))
        if not (call or counted):
            return
        workspace, undo = os.path.realpath(self.request.workspace), self._prompt(state).id

        def shown(paths: Sequence[str]) -> list[str]:
            return [_printable(os.path.relpath(tree.root / path, workspace))[:MAX_DIRECTORY] for path in paths]

        paths, discarded = shown(counted[:MAX_FILES]), shown(lost[:MAX_LOSSES])
        event = {"call": call, "paths": paths, "more": len(counted) - len(paths), "undo": undo}
        if lost:
            event |= {"discarded": discarded, "more_discarded": len(lost) - len(discarded)}
            named = Touched(tuple(ShownPath(0, path) for path in discarded), len(lost) - len(discarded))
            self.tell(f"{lost_work(named)} {how_to_restore(undo)}")
        self.reply.changes.append(event)

    def _folder(self, cwd: Path) -> str:
        """Returns the workspace or, for a call in another worktree of its project, the call's own directory."""
        workspace = self.request.workspace
        elsewhere = not cwd.resolve().is_relative_to(self._tree(workspace).root)
        return str(cwd) if elsewhere and project_of(cwd) == project_of(workspace) else workspace

    def _tree(self, folder: str) -> Checkpoints:
        return Checkpoints(self.data, folder, self.request.settings)

    def _prompt(self, state: SessionFile) -> Prompt:
        request = self.request
        return Prompt(state.prompt or request.root, request.root, request.harness, request.pid)


def _printable(text: str) -> str:
    """Replaces what a file's name may hold and a terminal or JSON may not: control characters and stray bytes."""
    return text if text.isprintable() else "".join(char if char.isprintable() else "\ufffd" for char in text)


def main() -> None:
    """Answers the requests on stdin, each on a thread of its own. The argument is the data folder."""
    data, printing = Path(sys.argv[1]), threading.Lock()

    def answer(request: Request) -> None:
        line = msgspec.json.encode(record(data, request)) + b"\n"
        with printing, suppress(OSError):  # the harness may have gone
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    for line in sys.stdin.buffer:
        threading.Thread(target=answer, args=(msgspec.json.decode(line, type=Request),)).start()


if __name__ == "__main__":
    main()
