"""Takes a harness's command hooks, reports what they tell, and words the answers."""

import asyncio
import os
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from policies.traits import Traits
from sidecar.days import now_ms, steady_ms
from sidecar.host.clients.notes import block, note_of, read_digest_key, recorder_request
from sidecar.host.gateway.adapter import IDLE_S, LATE, Adapter, Rerun, has_left
from sidecar.host.gateway.command_hooks.approvals import Approvals
from sidecar.host.gateway.command_hooks.asking import FOLLOW_S, Asker, UnansweredError
from sidecar.host.gateway.command_hooks.hook import Hook
from sidecar.host.gateway.command_hooks.judge import Judge
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.stopping import Stopper
from sidecar.host.gateway.command_hooks.thread import MAX_NOTICES, Thread, for_person
from sidecar.host.gateway.command_hooks.threads import Threads
from sidecar.host.gateway.commands import Typed, run_command
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.link.link import Link
from sidecar.protocol import wire

COMMAND_MS = 120_000


class HookAdapter(Adapter):
    judge_kind = Judge

    def __init__(
        self, kind: type[Thread], traits: Traits, folder: HookFolder, link: Link, settings: wire.BridgeSettings
    ) -> None:
        super().__init__(traits, folder, link, settings)
        self._stopper = Stopper(traits.name)
        self._threads, self._dialect = Threads(self, kind, self._stopper), kind.dialect
        self._asker = Asker(self, self._threads, self._stopper)
        self._judge = self.judge_kind(self, self._asker, self._stopper)
        self._approvals = Approvals()
        self._digest_key = read_digest_key(folder.path)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        query, payload = request.query, msgspec.json.decode(await request.read(), type=dict[str, Any])
        tools, arguments = {name: msgspec.structs.asdict(each) for name, each in self.settings.tools.items()}, None
        if "reduced" not in query:  # a hook reduces a long payload itself, so that it holds up no other session
            arguments = self._dialect.read_hook(payload).get("arguments")
            payload = note_of(self._dialect, payload, tools, now_ms(), self._digest_key)
        sender = {"pid": int(query["pid"]), "job": bytes.fromhex(query["job"]).decode()}
        note = msgspec.convert(payload | sender | {"began": int(query.get("began", 0))}, Note)
        deadline_ms, late = self.deadline_ms(note.cwd), has_left(request)
        program = self._stopper.meet(int(query["hook"]), note.pid, anew=note.event == "UserPromptSubmit")
        hook = Hook(note, web.StreamResponse(), steady_ms() + deadline_ms)
        settings = {"tools": tools, "checkpoints": self.settings.checkpoints}
        hook.recording = recorder_request(msgspec.structs.asdict(note), arguments, settings, self.traits.name)
        hook.check = os.fsdecode(bytes.fromhex(query.get("check", "")))
        await hook.response.prepare(request)
        await hook.say("wait", deadline_ms)
        if note.command and not late:
            await self._run_command(hook)
            return hook.response
        if fault := LATE if late else await self.fault(note.thread.encode().hex(), hook.until):
            await hook.say("away", fault)
            return hook.response
        try:
            thread = await self._threads.of(note)
            if note.event == "PermissionRequest":  # only the thread may know which tool it is about
                hook.recording = recorder_request(msgspec.structs.asdict(note), None, settings, self.traits.name)
            thread.saved.born = program.process.create_time() if program.process else 0
            await hook.say("answer", msgspec.json.encode(await self._answer(hook, thread), order="sorted").decode())
        except UnansweredError as error:
            await hook.say("kept", error)
        return hook.response

    def obey(self, order: wire.Order) -> None:
        thread = self._threads.by_id.get(order.session)
        if not thread or thread.turn != order.turn:
            return
        stop = wire.Command(0, "stop", order.text, decisions=order.decisions) if order.order == "cancel" else None
        if thread.saved.running:
            thread.woken.set()
            if stop:
                self._stopper.stop(thread, stop)
        elif thread.saved.restart and stop:
            thread.refuse(stop)
            self.busy.set()

    async def next_run(self, signalled: asyncio.Future[int]) -> Rerun | None:
        return await self._asker.restarter.next_run(signalled)

    async def take_missed(self, name: str, content: bytes | None) -> None:
        if content is None:
            *_, offset, thread_id = name.split("-")
            await self._threads.mark_loss(bytes.fromhex(thread_id).decode(), int(offset))
            return
        note = msgspec.json.decode(content, type=Note)
        if await self._threads.is_overtaken(note):  # it led to no work, and must not displace the running turn
            return
        thread = await self._threads.of(note)
        if note.event in ("PreToolUse", "UserPromptSubmit"):
            thread.mark_gap(note.at)
        if not note.kept:
            self._report(thread, note)
        if note.event == "PreToolUse":
            thread.calls.begin_unasked(note).unchecked = True
            if note.denied:
                thread.calls.deny(note.call, note.at)
        await self._settle(thread, note)
        thread.save()

    async def poll(self) -> float:
        """Reads on in the logs, and asks about the steps that fire no hook."""
        await self._threads.review()
        await self._asker.restarter.advance()
        self._approvals.look()
        threads = [thread for thread in self._threads.by_id.values() if thread.saved.running]
        for thread in threads:
            thread.follow_approval()
            if thread.is_finishing:
                continue
            with suppress(UnansweredError):
                if stop := await self._asker.ask_step(thread, steady_ms() + self.deadline_ms(thread.saved.cwd)):
                    self._stopper.stop(thread, stop)
        return FOLLOW_S if threads else IDLE_S

    async def _answer(self, hook: Hook, thread: Thread) -> Any:
        note = hook.note
        if note.event == "UserPromptSubmit" and note.turn_id and note.turn_id == thread.saved.own_prompt:
            hook.recording = {}
        elif hook.recording and thread.saved.first_turn:  # to `sidecar undo` too, the person's prompt goes on
            hook.recording["prompt"] = thread.saved.first_turn
        if note.event == "PostToolUse":
            await thread.await_result(note)
            if hook.recording and (call := thread.calls.get(note.call)):
                hook.recording["ran_at"] = call.ran_at / 1000
        recorded = await hook.record(self.deadline_ms(note.cwd))
        if note.event == "PermissionRequest" and hook.recording:
            self._approvals.follow(thread, hook.recording)
        note.losses, note.changes = recorded.losses, recorded.changes
        is_unasked = note.event == "PostToolUse" and note.call not in thread.calls
        self._report(thread, note)
        if is_unasked:  # if the gateway is killed before the daemon has this call, the hook must still be there
            await self.acknowledged(hook.until - steady_ms())
        deny = await self._judge.denial_for(hook, thread, saved=recorded.saved)
        sent_back = await self._judge.send_back(hook, thread) if note.event == "Stop" else ""
        if not sent_back:
            await self._settle(thread, note, stopped=bool(deny and thread.stop))
        if note.event in ("Interrupt", "Stop") and (stop := self._threads.stop_behind(thread, note.turn_id)):
            hook.shown.append(for_person(stop))
        elif note.event == "Interrupt" and (restart := thread.saved.restart) and restart.verdict:
            hook.shown.append(restart.verdict.text)
        if note.event in ("PreToolUse", "PostToolUse"):
            thread.save()  # once the hook has its answer, nobody else knows of the call
        if note.event == "SubagentStart" or thread.restarts_itself:
            self.busy.set()
        notices: list[wire.Command] = []
        if self._carries_notices(note) and not thread.stop:
            notices, thread.notices = thread.notices, []
        for notice in notices:
            thread.applied(notice)
        hook.shown += [for_person(notice) for notice in notices if notice.show]
        shown = self._with_subagents(hook, thread)
        for text in shown:
            # A terminal hides a subagent's lines of progress. A headless run has printed them already.
            if text in hook.shown or (thread.attended and self._dialect.progress(text)):
                await hook.say("tell", text)
        told, stopped = "\n\n".join(notice.text for notice in notices), bool(deny and thread.stop)
        answer = self._dialect.answer_for(note.event, deny=deny, stop=stopped, notice=told, show="\n".join(shown))
        return answer | block(sent_back) if sent_back else answer

    def _with_subagents(self, hook: Hook, thread: Thread) -> list[str]:
        """Returns what an answer is to show. The person watches the root, so it repeats what its subagents showed."""
        if (root := self._threads.by_id.get(hook.note.root, thread)) is not thread:
            root.from_subagents = list(dict.fromkeys([*root.from_subagents, *hook.shown]))[-MAX_NOTICES:]
            return hook.shown
        repeated, thread.from_subagents = thread.from_subagents, []
        return list(dict.fromkeys([*repeated, *hook.shown]))

    async def _settle(self, thread: Thread, note: Note, *, stopped: bool = False) -> None:
        """Takes a hook that is over. `stopped` says that it was answered with a stop."""

    def _carries_notices(self, note: Note) -> bool:
        """Whether the answer to a hook can tell the model something."""
        return note.event in ("PreToolUse", "PostToolUse", "UserPromptSubmit")

    async def _run_command(self, hook: Hook) -> None:
        """Answers a prompt that is one of our commands. It begins no prompt, and ends a turn that was running."""
        note = hook.note
        await hook.say("wait", COMMAND_MS)
        await self.fault(note.thread.encode().hex(), hook.until)
        thread = await self._threads.of(note)
        if thread.worked_in != note.turn_id:  # the command's own turn must not pass for running work
            thread.end_turn("command", note.at)
            await self.acknowledged(self.deadline_ms(note.cwd))
        typed = Typed(note.root, note.cwd, note.command, self.traits.phrases.command, thread.attended, ends_turn=True)
        reply = await run_command(typed, self.link.query)
        if reply.for_model:
            thread.notify(wire.Command(0, "notice", reply.for_model))
        for line in reply.text.splitlines():
            await hook.say("refusal", line)
        await hook.say("answer", msgspec.json.encode(block(reply.text)).decode())

    def _report(self, thread: Thread, note: Note) -> None:
        """Reports what a hook says besides its question."""
        thread.report_changes(note)
        if not note.transcript:
            thread.estimate_usage(note)
        if note.event == "UserPromptSubmit" and note.turn_id and note.turn_id == thread.saved.own_prompt:
            thread.saved.own_prompt = ""
        elif note.event == "UserPromptSubmit":
            thread.saved.refused_steps = 0
            thread.report(wire.Message(**thread.stamp(note.at), key=note.began, kind="person"))
        elif note.event == "PostToolUse":
            if note.call not in thread.calls:  # its first hook may have been killed
                thread.calls.begin_late(note).unchecked = True
            if note.exit is not None:
                thread.calls[note.call].exit = note.exit
            result = {"digest": note.digest, "size": note.size, "empty": note.empty, "echoed": note.echoed}
            thread.calls.close(note.call, "error" if note.failed else "ok", note.at, **result)
        elif note.event == "PermissionRequest":
            if call := thread.calls.to_approve(note):
                call.asked_person = True
                thread.follow_approval()
            thread.report(wire.Approval(**thread.stamp(note.at), waiting=True))
        elif note.event in ("Stop", "SubagentStop", "Interrupt") and not note.transcript:
            thread.end_turn("aborted" if note.event == "Interrupt" else "completed", note.at)
