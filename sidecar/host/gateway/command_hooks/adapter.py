"""Answers a harness's command hooks with the daemon's verdicts. `sidecar_hook.py` describes the lines of an answer."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from policies.traits import Traits
from sidecar.days import now_ms, steady_ms
from sidecar.host.clients.notes import note_of, read_digest_key
from sidecar.host.gateway.adapter import IDLE_S, LATE, Adapter, has_left, verdict_of
from sidecar.host.gateway.command_hooks.thread import Note, Thread
from sidecar.host.gateway.command_hooks.threads import Threads
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.link.link import Link
from sidecar.protocol import wire

FOLLOW_S = 0.2
INTERRUPTED_MS = 2000
"""A stopped call's hook waits this long to be killed. Its denial would have the model asked again."""
NO_TRANSCRIPT = "dsh-sidecar: this session keeps no transcript, so its usage is not counted and no spend cap sees it."


class _UnansweredError(Exception):
    """The daemon has given no verdict."""


class _Hook:
    """One hook that waits for its answer."""

    def __init__(self, note: Note, response: web.StreamResponse, until: int) -> None:
        self.note, self.response, self.until = note, response, until

    async def say(self, word: str, text: object) -> None:
        await self.response.write(f"{word} {' '.join(str(text).splitlines())}\n".encode())


class HookAdapter(Adapter):
    def __init__(
        self, kind: type[Thread], traits: Traits, folder: HookFolder, link: Link, settings: wire.BridgeSettings
    ) -> None:
        super().__init__(traits, folder, link, settings)
        self._threads, self._dialect = Threads(self, kind), kind.dialect
        self._digest_key = read_digest_key(folder.path)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        query, payload = request.query, msgspec.json.decode(await request.read(), type=dict[str, Any])
        tools = {name: msgspec.structs.asdict(each) for name, each in self.settings.tools.items()}
        sender = {"pid": int(query["pid"]), "job": bytes.fromhex(query["job"]).decode()}
        note = msgspec.convert(note_of(self._dialect, payload, tools, now_ms(), self._digest_key) | sender, Note)
        deadline_ms, late = self.deadline_ms(note.cwd), has_left(request)
        if note.pid not in self._threads.programs or note.event == "UserPromptSubmit":
            self._threads.meet(int(query["hook"]), note.pid)
        hook = _Hook(note, web.StreamResponse(), steady_ms() + deadline_ms)
        await hook.response.prepare(request)
        await hook.say("wait", deadline_ms)
        if fault := LATE if late else await self.fault(note.thread.encode().hex(), hook.until):
            await hook.say("away", fault)
            return hook.response
        try:
            await hook.say("answer", msgspec.json.encode(await self._answer(hook), order="sorted").decode())
        except _UnansweredError as error:
            await hook.say("kept", error)
        return hook.response

    def obey(self, order: wire.Order) -> None:
        thread = self._threads.by_id.get(order.session)
        if thread and thread.saved.running and thread.turn == order.turn:
            thread.woken.set()
            if order.order == "cancel":
                self._threads.stop(thread, wire.Command(0, "stop", order.text, decisions=order.decisions))

    async def take_missed(self, name: str, content: bytes | None) -> None:
        if content is None:
            *_, offset, thread_id = name.split("-")
            await self._threads.mark_loss(bytes.fromhex(thread_id).decode(), int(offset))
            return
        note = msgspec.json.decode(content, type=Note)
        thread = await self._threads.of(note)
        if note.event in ("PreToolUse", "UserPromptSubmit"):
            thread.mark_gap(note.at)
        if note.event == "PreToolUse":
            if not (note.kept and note.call in thread.calls):
                self.link.report(msgspec.structs.replace(thread.question_for(note), expired=True))
            thread.calls[note.call].unchecked = True
            if note.denied:
                thread.close(note.call, "denied", note.at)
        elif not note.kept:
            self._report(thread, note)

    async def poll(self) -> float:
        """Reads on in the logs, and asks about the steps that fire no hook."""
        await self._threads.review()
        threads = [thread for thread in self._threads.by_id.values() if thread.saved.running]
        for thread in threads:
            with suppress(_UnansweredError):
                if stop := await self._ask_step(thread, steady_ms() + self.deadline_ms(thread.saved.cwd)):
                    self._threads.stop(thread, stop)
        return FOLLOW_S if threads else IDLE_S

    async def _answer(self, hook: _Hook) -> Any:
        note, deny, show = hook.note, "", []
        thread = await self._threads.of(note)
        if note.event == "PostToolUse":
            await thread.await_result(note)
        self._report(thread, note)
        if note.event == "PreToolUse":
            deny = await self._judge_call(hook, thread)
        elif note.event == "UserPromptSubmit":
            deny = await self._judge_prompt(hook, thread)
            show = [] if note.transcript else [NO_TRANSCRIPT]
        elif note.event == "Interrupt" and (stop := self._threads.stop_of(thread)):
            show = [stop.text]
        elif note.event == "SubagentStart":
            self.busy.set()
        notices: list[wire.Command] = []
        if note.event in ("PreToolUse", "PostToolUse", "UserPromptSubmit") and not thread.stop:
            notices, thread.notices = thread.notices, []
        for notice in notices:
            thread.applied(notice)
        show += [notice.text for notice in notices if notice.show]
        for text in show:
            await hook.say("tell", text)
        told, stopped = "\n\n".join(notice.text for notice in notices), bool(deny and thread.stop)
        return self._dialect.answer_for(note.event, deny=deny, stop=stopped, notice=told, show="\n".join(show))

    def _report(self, thread: Thread, note: Note) -> None:
        """Reports what a hook says besides its question."""
        if note.event == "UserPromptSubmit":
            thread.report(wire.Message(**thread.stamp(note.at), kind="person"))
        elif note.event == "PostToolUse":
            thread.close(note.call, "ok", note.at, digest=note.digest, size=note.size, empty=note.empty)
        elif note.event == "PermissionRequest":
            for call in [call for call in thread.calls.values() if call.tool == note.tool][-1:]:
                call.asked_person = True
            thread.report(wire.Approval(**thread.stamp(note.at), waiting=True))
        elif note.event in ("Stop", "SubagentStop", "Interrupt") and not note.transcript:
            thread.end_turn("aborted" if note.event == "Interrupt" else "completed", note.at)

    async def _judge_prompt(self, hook: _Hook, thread: Thread) -> str:
        self.busy.set()
        verdict = await self._ask_through_hold(hook, thread, thread.step())
        if verdict.command != "stop":
            return ""
        if not thread.stop:
            thread.stop = verdict
            thread.applied(verdict)
        await hook.say("tell", verdict.text)
        return verdict.text

    async def _judge_call(self, hook: _Hook, thread: Thread) -> str:
        note = hook.note
        with suppress(_UnansweredError):  # the call's own question will find the same
            if stop := await self._ask_step(thread, hook.until):
                thread.stop = stop
                thread.applied(stop)
        question = thread.question_for(note)
        if thread.stop:
            thread.report(msgspec.structs.replace(question, expired=True))
        verdict = await self._ask_through_hold(hook, thread, question)
        if verdict.command not in ("deny", "stop"):
            if call := thread.calls.get(note.call):
                call.started = now_ms()
            return ""
        thread.close(note.call, "denied", now_ms())
        if verdict.command == "deny":
            thread.applied(verdict)
        else:
            self._threads.stop(thread, verdict)
            await hook.say("wait", 2 * INTERRUPTED_MS)
            await asyncio.sleep(INTERRUPTED_MS / 1000)
        return verdict.text or "Denied by dsh-sidecar."

    async def _ask_step(self, thread: Thread, until: int) -> wire.Command | None:
        """Asks about the step that has begun, and returns the stop if it gets one.

        It is under way, so a hold is left to its first call. The daemon is told that holding does not work once a step
        gets past one: by making no call that has a hook, or because the harness has given up waiting.
        """
        if not thread.stepping or thread.stop:
            return None
        thread.stepping = False
        thread.announce_holding(works=not (thread.due_hold or thread.held_hooks))
        verdict = await self._ask(thread, thread.step(), until)
        thread.settle_hold("cancelled")
        if verdict.command == "hold":
            thread.due_hold = verdict
        elif verdict.command != "stop":
            thread.announce_holding(works=True)
        return verdict if verdict.command == "stop" else None

    async def _ask_through_hold(self, hook: _Hook, thread: Thread, question: wire.Question) -> wire.Command:
        thread.woken.clear()
        verdict = thread.stop or await self._ask(thread, question, hook.until)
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
        self, hook: _Hook, thread: Thread, question: wire.Question, verdict: wire.Command
    ) -> wire.Command:
        """Waits until a hold is over, and returns the verdict that ends it.

        Policies count a call each time that they are asked about it. So while a step would be held as well, it is the
        step that is asked about again.
        """
        by_step = isinstance(question, wire.ToolCall)
        while verdict.command == "hold":
            hold = verdict
            await hook.say("hold", hold.delay_ms + 2 * self.deadline_ms(thread.saved.cwd))
            with suppress(TimeoutError):
                await asyncio.wait_for(thread.woken.wait(), max(FOLLOW_S, hold.delay_ms / 1000))
            thread.woken.clear()
            if by_step:
                verdict = await self._ask_again(thread, thread.step()) or hold
                by_step = verdict.command != "allow"
            if not by_step:
                verdict = await self._ask_again(thread, msgspec.structs.replace(question, **thread.stamp())) or hold
        return verdict

    async def _ask_again(self, thread: Thread, question: wire.Question) -> wire.Command | None:
        """Repeats a held question. Returns None while the daemon is away, since a hold outlasts that."""
        if not (thread.stop or self.link.fault):
            with suppress(_UnansweredError):
                verdict = await self._ask(thread, question, steady_ms() + self.deadline_ms(thread.saved.cwd))
                return thread.stop or verdict
        return thread.stop

    async def _ask(self, thread: Thread, question: wire.Question, until: int) -> wire.Command:
        commands = await self.ask(question, thread.saved.cwd, until)
        if isinstance(commands, str):
            raise _UnansweredError(commands)
        for notice in (command for command in commands if command.command == "notice"):
            thread.notify(notice)
        if not (verdict := verdict_of(commands)):
            raise _UnansweredError("the daemon gave no verdict that this gateway knows")
        return verdict
