"""Answers a harness's command hooks with the daemon's verdicts."""

import asyncio
import os
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from policies.traits import Traits
from sidecar.days import now_ms, steady_ms
from sidecar.host.clients.notes import MAX_TEXT_BYTES, block, note_of, read_digest_key, recorder_request
from sidecar.host.gateway.adapter import IDLE_S, LATE, Adapter, Rerun, has_left
from sidecar.host.gateway.command_hooks.approvals import Approvals
from sidecar.host.gateway.command_hooks.asking import FOLLOW_S, Asker, UnansweredError
from sidecar.host.gateway.command_hooks.check import ANSWER_MS, poll_check
from sidecar.host.gateway.command_hooks.hook import Hook
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.stopping import SPARE_STEP, Stopper
from sidecar.host.gateway.command_hooks.thread import MAX_NOTICES, Thread, for_person
from sidecar.host.gateway.command_hooks.threads import Threads
from sidecar.host.gateway.commands import Typed, run_command
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.gateway.recording import start_recording
from sidecar.host.link.link import Link
from sidecar.protocol import wire
from sidecar.protocol.checks import CheckRequest

INTERRUPTED_MS = 2000
"""A stopped call's hook waits this long to be killed. Its denial would have the model asked again."""
STILL_WAITING_MS = 1000
STALE_MS = 500
"""A call that has waited this long since its checkpoint gets a new one, since a person may have edited meanwhile."""
COMMAND_MS = 120_000
NO_TRANSCRIPT = "dsh-sidecar: this session keeps no transcript, so its usage can only be estimated."
END_THE_TURN = "No further call will run. End your turn now, and tell the person why."
TOO_LONG = (
    f"Denied by dsh-sidecar: this call has more than {MAX_TEXT_BYTES >> 20} MiB of shell text or paths, which is too "
    "much to check. It did not run. Split it into smaller calls."
)


class HookAdapter(Adapter):
    def __init__(
        self, kind: type[Thread], traits: Traits, folder: HookFolder, link: Link, settings: wire.BridgeSettings
    ) -> None:
        super().__init__(traits, folder, link, settings)
        self._stopper = Stopper(traits.name)
        self._threads, self._dialect = Threads(self, kind, self._stopper), kind.dialect
        self._asker = Asker(self, self._threads, self._stopper)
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
            thread.report_unasked(note).unchecked = True
            if note.denied:
                thread.deny(note.call, note.at)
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
        deny = await self._judge(hook, thread, saved=recorded.saved)
        sent_back = await self._send_back(hook, thread) if note.event == "Stop" else ""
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

    async def _judge(self, hook: Hook, thread: Thread, *, saved: bool) -> str:
        """Asks the daemon what the hook calls for, and returns any denial. `saved` says that it has a checkpoint."""
        note = hook.note
        if note.event == "PreToolUse":
            return await self._judge_saved_call(hook, thread, saved=saved)
        if note.event == "UserPromptSubmit":
            hook.shown += [] if note.transcript else [NO_TRANSCRIPT]
            self.busy.set()
            return await self._judge_prompt(hook, thread)
        if note.event == "Stop" and thread.restarts_itself:
            await self._judge_round(hook, thread)
        elif note.event == "Stop" and thread.changed_files:
            await self._tell_of_last_step(hook, thread)
        return ""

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

    async def _judge_saved_call(self, hook: Hook, thread: Thread, *, saved: bool) -> str:
        """Judges a call that may have a checkpoint. That is dropped if it does not run, and renewed after a wait."""
        began = steady_ms()
        try:
            deny = await self._judge_call(hook, thread)
        except (asyncio.CancelledError, ConnectionError):
            if saved and hook.held:  # the turn has ended. Any other hook that left has gone on by itself
                start_recording(hook.recording | {"op": "cancel"})
            raise
        if saved and deny:
            await hook.record(self.deadline_ms(hook.note.cwd), op="cancel")
        elif saved and steady_ms() - began > STALE_MS:
            await hook.record(self.deadline_ms(hook.note.cwd), again=True)
        return deny

    async def _tell_of_last_step(self, hook: Hook, thread: Thread) -> None:
        """Shows the person what the daemon says of a turn's last changes, since no call is left to carry it."""
        with suppress(UnansweredError):
            await self._asker.ask_step(thread, hook.until)
        for notice in [notice for notice in thread.notices if notice.show]:
            thread.notices.remove(notice)
            thread.applied(notice)
            hook.shown.append(for_person(notice))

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
                thread.report_unasked(note).unchecked = True
            if note.exit is not None:
                thread.calls[note.call].exit = note.exit
            result = {"digest": note.digest, "size": note.size, "empty": note.empty, "echoed": note.echoed}
            thread.close(note.call, "error" if note.failed else "ok", note.at, **result)
        elif note.event == "PermissionRequest":
            if call := thread.calls.get(thread.call_to_approve(note)):
                call.asked_person = True
                thread.follow_approval()
            thread.report(wire.Approval(**thread.stamp(note.at), waiting=True))
        elif note.event in ("Stop", "SubagentStop", "Interrupt") and not note.transcript:
            thread.end_turn("aborted" if note.event == "Interrupt" else "completed", note.at)

    async def _judge_prompt(self, hook: Hook, thread: Thread) -> str:
        verdict = await self._asker.ask_through_hold(hook, thread, thread.step())
        if verdict.command != "stop":
            return ""
        thread.refuse(verdict)
        if self._stopper.is_headless(thread):  # a run whose prompt is only refused exits with 0
            await self._stop_at(hook, thread, verdict)
        await hook.say("tell", for_person(verdict))
        return for_person(verdict)  # the model reads nothing of a prompt that is refused

    async def _judge_call(self, hook: Hook, thread: Thread) -> str:
        note, status = hook.note, self.link.status
        with suppress(UnansweredError):  # the call's own question will find the same
            if stop := await self._asker.ask_step(thread, hook.until):
                thread.refuse(stop)
        if thread.stop or (note.too_long and status.mode == "enforce" and not status.paused):
            thread.report_unasked(note)
            verdict = thread.stop or wire.Command(0, "deny", TOO_LONG)
        else:
            question = thread.question_for(note)
            thread.calls[note.call].undecided = True
            verdict = await self._asker.ask_through_hold(hook, thread, question)
        if verdict.command not in ("deny", "stop"):
            if call := thread.calls.get(note.call):
                call.started, call.undecided = now_ms(), False
            return ""
        thread.deny(note.call, now_ms())
        if verdict.command == "stop":
            return await self._stop_at(hook, thread, verdict)
        thread.applied(verdict)
        hook.shown += [verdict.remedy] if verdict.remedy else []
        return verdict.text or "Denied by dsh-sidecar."

    async def _send_back(self, hook: Hook, thread: Thread) -> str:
        """Waits for the job's check, and returns any text that sends the turn back."""
        note, text = hook.note, ""
        if not hook.check or thread.saved.parent or thread.restarts_itself:
            return ""
        async for text in poll_check(hook.check, CheckRequest(note.thread, str(note.began), note.pid)):  # noqa: B007
            if thread.stop:
                return ""
            await hook.say("hold", 2 * ANSWER_MS)
        if not (text and await self._may_go_on(hook, thread)):
            return ""
        thread.go_on()
        return text

    async def _may_go_on(self, hook: Hook, thread: Thread) -> bool:
        """Asks about the request that follows when a turn is sent back, unless that will have a hook of its own."""
        await thread.read_on()
        hook.until = steady_ms() + self.deadline_ms(hook.note.cwd)
        if "step" not in self.traits.abilities:
            with suppress(UnansweredError):
                if (verdict := await self._asker.ask_through_hold(hook, thread, thread.step())).command == "stop":
                    thread.refuse(verdict)
        return not thread.stop

    async def _judge_round(self, hook: Hook, thread: Thread) -> None:
        """Keeps the next round of a goal from starting, if the one that ends was held or stopped."""
        with suppress(UnansweredError):
            verdict = await self._asker.ask_step(thread, hook.until) or thread.stop
            if not verdict and thread.due_hold:
                verdict = await self._asker.ask_through_hold(hook, thread, thread.step())
            if verdict and verdict.command == "stop":
                await self._stop_at(hook, thread, verdict)

    async def _stop_at(self, hook: Hook, thread: Thread, stop: wire.Command) -> str:
        """Carries out a stop at a hook, as `stopping.py` describes. Returns the denial, if the hook is still there."""
        await hook.say("hold", 10 * STILL_WAITING_MS)
        patience_ms = thread.patience_ms(hook.note)
        if not await self._stopper.stop(thread, stop):
            if patience_ms and thread.saved.refused_steps < SPARE_STEP:
                return f"{stop.text} {END_THE_TURN}"
            await self._keep_waiting(hook, thread, patience_ms)
        await hook.say("wait", 2 * INTERRUPTED_MS)
        await asyncio.sleep(INTERRUPTED_MS / 1000)
        return stop.text

    async def _keep_waiting(self, hook: Hook, thread: Thread, patience_ms: int | None) -> None:
        """Gives a hook no answer while its turn runs. To the daemon, the turn is over."""
        turn_id, began = thread.saved.running, steady_ms()
        thread.report_end("stopped", now_ms(), turn_id)
        while turn_id and thread.saved.running == turn_id:
            await hook.say("hold", 10 * STILL_WAITING_MS)
            await asyncio.sleep(STILL_WAITING_MS / 1000)
            if patience_ms and steady_ms() - began >= patience_ms and await self._stopper.terminate(thread):
                return
