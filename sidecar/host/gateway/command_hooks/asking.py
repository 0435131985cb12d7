"""Asks the daemon about a thread's steps and calls, and keeps a hook waiting while they are held."""

import asyncio
from contextlib import suppress

import msgspec

from sidecar.days import now_ms, steady_ms
from sidecar.host.gateway.adapter import Adapter, verdict_of
from sidecar.host.gateway.command_hooks.hook import Hook
from sidecar.host.gateway.command_hooks.restarting import Restarter
from sidecar.host.gateway.command_hooks.stopping import Stopper
from sidecar.host.gateway.command_hooks.thread import Thread
from sidecar.host.gateway.command_hooks.threads import Threads
from sidecar.protocol import wire

FOLLOW_S = 0.2


class UnansweredError(Exception):
    """The daemon has given no verdict."""


class Asker:
    def __init__(self, adapter: Adapter, threads: Threads, stopper: Stopper) -> None:
        self._adapter = adapter
        self.restarter = Restarter(adapter, threads, stopper, self._ask_again)

    async def ask_step(self, thread: Thread, until: int) -> wire.Command | None:
        """Asks about the step that has begun, and returns the stop if it gets one.

        It is under way, so a hold is left to its first call. A step gets past one by making no call that has a
        hook, or because the harness has given up waiting. Then it is paused, or the daemon told that it cannot hold.
        """
        if not thread.stepping or thread.saved.restart:
            return None
        thread.stepping = False
        if not (verdict := thread.stop):
            got_past = bool(thread.due_hold or thread.held_hooks)
            pauses = got_past and not thread.unpausable and await self.restarter.can_restart(thread)
            thread.announce_holding(works=pauses or not got_past)
            verdict = await self.ask(thread, thread.step(), until)
            if pauses and verdict.command == "hold" and await self.restarter.pause(thread, verdict):
                thread.settle_hold("applied")
            thread.settle_hold("cancelled")
        thread.saved.refused_steps = thread.saved.refused_steps + 1 if verdict.command == "stop" else 0
        if verdict.command == "hold":
            thread.due_hold = verdict
        elif verdict.command != "stop":
            thread.announce_holding(works=True)
        return verdict if verdict.command == "stop" else None

    async def ask_through_hold(self, hook: Hook, thread: Thread, question: wire.Question) -> wire.Command:
        thread.woken.clear()
        verdict = thread.stop or await self.ask(thread, question, hook.until)
        thread.settle_hold("applied" if verdict.command == "hold" else "cancelled")
        if verdict.command != "hold":
            return verdict
        thread.applied(verdict)
        thread.held_hooks += 1
        try:
            await hook.say("tell", verdict.text)
            return await self._wait_out(hook, thread, question, verdict)
        finally:
            thread.held_hooks -= 1

    async def _wait_out(
        self, hook: Hook, thread: Thread, question: wire.Question, verdict: wire.Command
    ) -> wire.Command:
        """Waits until a hold is over, and returns the verdict that ends it.

        Policies count a call each time that they are asked about it. So while a step would be held as well, it is the
        step that is asked about again.
        """
        by_step = isinstance(question, wire.ToolCall)
        while verdict.command == "hold":
            hold = verdict
            await hook.say("hold", hold.delay_ms + 2 * self._adapter.deadline_ms(thread.saved.cwd))
            with suppress(TimeoutError):
                await asyncio.wait_for(thread.woken.wait(), max(FOLLOW_S, hold.delay_ms / 1000))
            thread.woken.clear()
            if by_step:
                verdict = await self._ask_again(thread, thread.step()) or hold
                by_step = verdict.command != "allow"
                is_impatient = verdict.command == "hold" and thread.patience_ms(hook.note)
                if is_impatient and await self.restarter.pause(thread, verdict):
                    thread.calls.close(hook.note.call, "refused", now_ms())
            if not by_step:
                verdict = await self._ask_again(thread, msgspec.structs.replace(question, **thread.stamp())) or hold
        return verdict

    async def _ask_again(self, thread: Thread, question: wire.Question) -> wire.Command | None:
        """Repeats a held question. Returns None while the daemon is away, since a hold outlasts that."""
        if not (thread.stop or self._adapter.link.fault):
            with suppress(UnansweredError):
                verdict = await self.ask(thread, question, steady_ms() + self._adapter.deadline_ms(thread.saved.cwd))
                return thread.stop or verdict
        return thread.stop

    async def ask(self, thread: Thread, question: wire.Question, until: int) -> wire.Command:
        commands = await self._adapter.ask(question, thread.saved.cwd, until)
        if isinstance(commands, str):
            raise UnansweredError(commands)
        for notice in (command for command in commands if command.command == "notice"):
            thread.notify(notice)
        if not (verdict := verdict_of(commands)):
            raise UnansweredError("the daemon gave no verdict that this gateway knows")
        return verdict
