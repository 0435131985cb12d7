"""Keeps the threads that the gateway follows: finds a hook's thread, and drops those that are over."""

import asyncio
from pathlib import Path

import msgspec
import psutil

from sidecar.days import now_ms, steady_ms
from sidecar.host.clients.notes import RECORDER_OPS, recorder_request
from sidecar.host.gateway.adapter import Adapter
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.saved import Saved
from sidecar.host.gateway.command_hooks.stopping import Stopper
from sidecar.host.gateway.command_hooks.thread import FOLLOWED, RESTING, Thread
from sidecar.host.gateway.recording import start_recording
from sidecar.protocol import wire

MAX_THREADS = 1024
IDLE_MS = 3_600_000
FIRST_HOOK_MS = 15_000
"""How long a process that resumes a session may take from logging a turn's start to running its first hook."""


class Threads:
    def __init__(self, adapter: Adapter, kind: type[Thread], stopper: Stopper) -> None:
        self._adapter, self.kind, self._stopper = adapter, kind, stopper
        self.by_id: dict[str, Thread] = {}
        self._unclaimed: dict[str, int] = {}
        """By thread, the steady time at which a turn was found that may be of a process that has run no hook yet."""
        self._last_notes: dict[str, Note] = {}
        """By thread, its latest hook, unless that told the checkpoint recorder of the turn's end."""
        for file in adapter.folder.sessions.glob(f"*{FOLLOWED}"):
            if saved := _load(file):
                self.by_id[saved.id] = thread = kind(adapter, saved, file)
                stopper.recall(thread)
                if saved.running not in ("", saved.heard_turn):
                    self._unclaimed[saved.id] = steady_ms()
                for done in saved.outcomes:
                    thread.report(done)
        self._inherited = set(self.by_id)
        """The last gateway's threads, until the daemon has been told which of them still run."""

    async def of(self, note: Note) -> Thread:
        """Returns the thread of a hook, brought up to its moment."""
        if note.thread not in self.by_id:
            file = self._adapter.folder.sessions / f"{note.thread.encode().hex()}{RESTING}"
            parent = None if note.thread == note.root else await asyncio.to_thread(self.kind.parent_of, note)
            saved = _load(file) or Saved(note.thread, parent)
            self.by_id.setdefault(note.thread, self.kind(self._adapter, saved, file)).save()
        thread = self.by_id[note.thread]
        await thread.hear(note)
        if note.turn_id == thread.saved.running:
            self._unclaimed.pop(note.thread, None)
        self._last_notes[note.thread] = note
        if RECORDER_OPS.get(note.event) == "end":
            del self._last_notes[note.thread]
        return thread

    def stop_behind(self, thread: Thread, turn_id: str) -> wire.Command | None:
        """Returns why a thread's turn was stopped, which may be for the subagent that did all of its work."""
        within = (each.stop for each in self.by_id.values() if each.parents_turn == turn_id)
        return self._stopper.stop_of(thread) or next(within, None)

    async def is_overtaken(self, note: Note) -> bool:
        """Whether a hook is the prompt of a process that has died, in a session that another one has resumed since."""
        thread = self.by_id.get(note.thread)
        if not (thread and thread.saved.running and note.event == "UserPromptSubmit"):
            return False
        saved = thread.saved
        if note.pid == saved.pid or _is_alive(note.pid):
            return False
        if note.turn_id and note.transcript:  # a turn is logged before its hook, so a later one is among those read
            await thread.read(note.offset)
            return note.turn_id not in saved.turns
        return note.turn_id not in saved.turns and _is_alive(saved.pid)

    async def mark_loss(self, thread_id: str, offset: int) -> None:
        """Marks as short the turn in which a hook was lost. `offset` is how long the transcript was then."""
        file = self._adapter.folder.sessions / f"{thread_id.encode().hex()}{RESTING}"
        if thread_id not in self.by_id and (saved := _load(file)):
            self.by_id[thread_id] = self.kind(self._adapter, saved, file)
        if thread := self.by_id.get(thread_id):
            await thread.read(offset)
            thread.report(wire.Gap(**thread.stamp(), lost=1))

    async def review(self) -> None:
        """Reads on in every transcript, saves how far the daemon has them, and lets go of the threads that are over."""
        gone = {pid for pid in {each.saved.pid for each in self.by_id.values()} if not _is_alive(pid)}
        for thread in list(self.by_id.values()):
            saved, turn = thread.saved, thread.turn
            if not await thread.read_on():
                return
            if thread.turn != turn and not _is_alive(saved.pid):
                self._unclaimed[saved.id] = steady_ms()
            if saved.id in self._unclaimed and steady_ms() - self._unclaimed[saved.id] > FIRST_HOOK_MS:
                del self._unclaimed[saved.id]
            if saved.running and saved.pid in gone and saved.id not in self._unclaimed:
                thread.end_turn("stopped" if self._stopper.stop_of(thread) else "interrupted", thread.heard_at)
            if saved.id in self._inherited and saved.running:
                report_running(thread)
            self._inherited.discard(saved.id)
            if not saved.running and (note := self._last_notes.pop(saved.id, None)) and saved.pid not in gone:
                self._record_end(thread, note)
        reached = {thread: (thread.offset, thread.saved.outcomes) for thread in self.by_id.values()}
        if not await self._adapter.acknowledged(self._adapter.settings.deadline_ms):
            return
        for thread, (offset, outcomes) in reached.items():
            saved = thread.saved
            if offset != saved.offset or outcomes:
                saved.offset, saved.outcomes = offset, [done for done in saved.outcomes if done not in outcomes]
                thread.save()
            over = saved.pid in gone or now_ms() - thread.heard_at > IDLE_MS or len(self.by_id) > MAX_THREADS
            if over and not (saved.running or saved.restart) and offset == thread.offset and saved.id in self.by_id:
                del self.by_id[saved.id]
                self._unclaimed.pop(saved.id, None)
                thread.rest()
        for pid in gone:
            self._stopper.forget(pid)

    def _record_end(self, thread: Thread, last: Note) -> None:
        """Tells the recorder of a turn that ended with no hook, as after an error. Until then, undo would refuse."""
        note = msgspec.structs.replace(last, event="Stop", at=now_ms())
        settings: dict[str, object] = {"tools": {}, "checkpoints": self._adapter.settings.checkpoints}
        if request := recorder_request(msgspec.structs.asdict(note), None, settings, self._adapter.traits.name):
            start_recording(request).add_done_callback(
                lambda done: thread.report_changes(msgspec.structs.replace(note, changes=done.result().changes))
            )


def report_running(thread: Thread) -> None:
    """Sends an event with no effect, which tells a daemon that has restarted that the turn runs on."""
    thread.report(wire.Applied(**thread.stamp(), command="retry", decisions=[], status="issued"))


def _is_alive(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return psutil.pid_exists(pid)


def _load(file: Path) -> Saved | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Saved)
    except (OSError, ValueError):
        return None
