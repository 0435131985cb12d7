"""Ends the turn of a thread that the daemon has stopped, by the gentlest means that works.

1. The harness is asked to end it: `Thread.interrupt`.
2. Where it cannot be asked, the next hook is kept waiting, which costs nothing, until the person interrupts the turn.
3. Some harnesses tire of waiting and ask the model again. There the model gets one step to end the turn itself.
4. If it goes on all the same, the harness's process is terminated.
"""

import asyncio
import os
from contextlib import suppress

import psutil

from sidecar.host.gateway.command_hooks.thread import Program, Thread, for_person
from sidecar.logs import log
from sidecar.protocol import wire

INTERRUPT_S = 5
SPARE_STEP = 2
"""Counting from the step in which the stop came: the one in which the model can end the turn."""
EXIT_S = 5
TERMINAL_RESET = "\x1b[<u\x1b[?1049l\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[0m"
"""Undoes a full-screen program's modes of the keyboard, screen, cursor, mouse and colour."""


class Stopper:
    def __init__(self, harness: str) -> None:
        self._harness = harness
        self._programs: dict[int, Program] = {}
        self._attempts: dict[Thread, asyncio.Task[bool]] = {}

    def meet(self, hook_pid: int, pid: int, *, anew: bool) -> Program:
        """Records the process that ran a hook. It may be signalled later, so the hook's word is checked."""
        if anew or pid not in self._programs:
            self._programs[pid] = Program(None)
        program = self._programs[pid]
        if not program.process:  # an earlier hook may have ended before it could be checked
            with suppress(psutil.Error, ValueError, OverflowError):
                hook = psutil.Process(hook_pid)
                parent = hook.parent()
                if parent and parent.pid == pid and "import sidecar_hook" in " ".join(hook.cmdline()):
                    program.process = parent
        return program

    def recall(self, thread: Thread) -> None:
        """Finds the process that an earlier gateway met, unless another has its number by now."""
        with suppress(psutil.Error):
            if (process := psutil.Process(thread.saved.pid)).create_time() == thread.saved.born:
                self._programs[process.pid] = Program(process)

    def forget(self, pid: int) -> None:
        self._programs.pop(pid, None)

    def program_of(self, thread: Thread) -> Program | None:
        return self._programs.get(thread.saved.pid)

    def stop_of(self, thread: Thread) -> wire.Command | None:
        """Returns why a thread, or else its whole process, was stopped."""
        program = self._programs.get(thread.saved.pid)
        return thread.stop or (program.stop if program else None)

    def is_headless(self, thread: Thread) -> bool:
        """Whether the thread's process is known to be a run that ends with its turn."""
        program = self._programs.get(thread.saved.pid)
        with suppress(psutil.Error):
            return bool(program and program.process and thread.dialect.is_headless(program.process.cmdline()))
        return False

    def stop(self, thread: Thread, stop: wire.Command) -> asyncio.Future[bool]:
        """Stops a thread, or tries again. The result says whether its turn is ending."""
        thread.refuse(stop)
        if thread not in self._attempts:
            self._attempts[thread] = task = asyncio.create_task(self._end_turn(thread))
            task.add_done_callback(lambda _: self._attempts.pop(thread))
        return asyncio.shield(self._attempts[thread])

    async def terminate(self, thread: Thread) -> bool:
        """Ends the harness's process, with all of its sessions, and leaves the reason on its terminal if it has one."""
        program = self._programs.get(thread.saved.pid)
        if not (program and program.process and thread.stop):
            return False
        process, program.stop = program.process, thread.stop
        try:
            terminal = process.terminal()
            process.terminate()
        except psutil.Error:
            return False
        log.warning("harness_terminated", harness=self._harness, session=thread.saved.id)
        with suppress(psutil.Error):
            await asyncio.to_thread(process.wait, EXIT_S)
        if terminal:
            _write_to(terminal, for_person(program.stop))
        return True

    async def _end_turn(self, thread: Thread) -> bool:
        saved = thread.saved
        if program := self._programs.get(saved.pid):
            if program.stop:
                return True
            with suppress(TimeoutError):
                if await asyncio.wait_for(thread.interrupt(program), INTERRUPT_S):
                    return True
        if saved.running and saved.refused_steps > SPARE_STEP:
            return await self.terminate(thread)
        if saved.running:
            log.warning("turn_not_interrupted", harness=self._harness, session=saved.id)
        return False


def _write_to(terminal: str, text: str) -> None:
    printable = "".join(char if char.isprintable() else " " for char in text)
    with suppress(OSError), os.fdopen(os.open(terminal, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY), "wb") as file:
        file.write(f"{TERMINAL_RESET}\r\n{printable}\r\n".encode())
