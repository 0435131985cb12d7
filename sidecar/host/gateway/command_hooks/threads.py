"""Keeps the threads that the gateway follows: finds a hook's thread, stops one, and drops those that are over."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
import structlog

from sidecar.days import now_ms
from sidecar.host.gateway.adapter import Adapter
from sidecar.host.gateway.command_hooks.thread import FOLLOWED, RESTING, Note, Program, Saved, Thread
from sidecar.protocol import wire

MAX_THREADS = 1024
IDLE_MS = 3_600_000
INTERRUPT_S = 5

log = structlog.get_logger()


class Threads:
    def __init__(self, adapter: Adapter, kind: type[Thread]) -> None:
        self._adapter, self.kind = adapter, kind
        self.by_id: dict[str, Thread] = {}
        self.programs: dict[int, Program] = {}
        self._interrupts: dict[Thread, asyncio.Task[None]] = {}
        for file in adapter.folder.sessions.glob(f"*{FOLLOWED}"):
            if saved := _load(file):
                self.by_id[saved.id] = kind(adapter, saved, file)

    async def of(self, note: Note) -> Thread:
        """Returns the thread of a hook, brought up to its moment."""
        if note.thread not in self.by_id:
            file = self._adapter.folder.sessions / f"{note.thread.encode().hex()}{RESTING}"
            parent = None if note.thread == note.root else await asyncio.to_thread(self.kind.parent_of, note)
            saved = _load(file) or Saved(note.thread, parent)
            self.by_id.setdefault(note.thread, self.kind(self._adapter, saved, file)).save()
        thread = self.by_id[note.thread]
        await thread.hear(note)
        return thread

    async def mark_loss(self, thread_id: str, offset: int) -> None:
        """Marks as short the turn in which a hook was lost. `offset` is how long the transcript was then."""
        file = self._adapter.folder.sessions / f"{thread_id.encode().hex()}{RESTING}"
        if thread_id not in self.by_id and (saved := _load(file)):
            self.by_id[thread_id] = self.kind(self._adapter, saved, file)
        if thread := self.by_id.get(thread_id):
            await thread.read(offset)
            thread.report(wire.Gap(**thread.stamp(), lost=1))

    def meet(self, hook_pid: int, pid: int) -> None:
        """Records the process that ran a hook. It may be signalled later, so the hook's word is checked."""
        program = self.programs[pid] = Program(None)
        with suppress(psutil.Error, ValueError, OverflowError):
            hook = psutil.Process(hook_pid)
            if hook.ppid() == pid and "import sidecar_hook" in " ".join(hook.cmdline()):
                program.process = hook.parent()

    def stop(self, thread: Thread, stop: wire.Command) -> None:
        """Ends its turn. Until that works, each of its calls is denied."""
        if not thread.stop:
            thread.stop = stop
            thread.applied(stop)
            thread.woken.set()
        if thread not in self._interrupts:
            self._interrupts[thread] = task = asyncio.create_task(self._interrupt(thread))
            task.add_done_callback(lambda _: self._interrupts.pop(thread))

    def stop_of(self, thread: Thread) -> wire.Command | None:
        program = self.programs.get(thread.saved.pid)
        return thread.stop or (program.stop if program else None)

    async def review(self) -> None:
        """Reads on in every transcript, saves how far the daemon has them, and lets go of the threads that are over."""
        gone = {pid for pid in {each.saved.pid for each in self.by_id.values()} if not _is_alive(pid)}
        for thread in list(self.by_id.values()):
            await thread.read()
            if thread.saved.running and thread.saved.pid in gone:
                thread.end_turn("stopped" if self.stop_of(thread) else "interrupted", thread.heard_at)
        reached = {thread: thread.offset for thread in self.by_id.values()}
        if not await self._adapter.acknowledged(self._adapter.settings.deadline_ms):
            return
        for thread, offset in reached.items():
            saved = thread.saved
            if offset != saved.offset:
                saved.offset = offset
                thread.save()
            over = saved.pid in gone or now_ms() - thread.heard_at > IDLE_MS or len(self.by_id) > MAX_THREADS
            if over and not saved.running and offset == thread.offset and saved.id in self.by_id:
                del self.by_id[saved.id]
                thread.rest()
        for pid in gone:
            self.programs.pop(pid, None)

    async def _interrupt(self, thread: Thread) -> None:
        saved, done = thread.saved, False
        if program := self.programs.get(saved.pid):
            with suppress(TimeoutError):
                done = await asyncio.wait_for(thread.interrupt(program), INTERRUPT_S)
        if not done and saved.running:
            log.warning("turn_not_interrupted", harness=self._adapter.traits.name, session=saved.id)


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
