"""Asks the daemon what a hook calls for, and carries out a hold, a stop or a failed check at that hook."""

import asyncio
from contextlib import suppress

from sidecar.days import now_ms, steady_ms
from sidecar.host.clients.notes import MAX_TEXT_BYTES
from sidecar.host.gateway.adapter import Adapter
from sidecar.host.gateway.command_hooks.asking import Asker, UnansweredError
from sidecar.host.gateway.command_hooks.check import ANSWER_MS, poll_check
from sidecar.host.gateway.command_hooks.hook import Hook
from sidecar.host.gateway.command_hooks.stopping import SPARE_STEP, Stopper
from sidecar.host.gateway.command_hooks.thread import Thread, for_person
from sidecar.host.gateway.recording import start_recording
from sidecar.protocol import wire
from sidecar.protocol.checks import CheckRequest

INTERRUPTED_MS = 2000
"""A stopped call's hook waits this long to be killed. Its denial would have the model asked again."""
STILL_WAITING_MS = 1000
STALE_MS = 500
"""A call that has waited this long since its checkpoint gets a new one, since a person may have edited meanwhile."""
NO_TRANSCRIPT = "dsh-sidecar: this session keeps no transcript, so its usage can only be estimated."
END_THE_TURN = "No further call will run. End your turn now, and tell the person why."
TOO_LONG = (
    f"Denied by dsh-sidecar: this call has more than {MAX_TEXT_BYTES >> 20} MiB of shell text or paths, which is too "
    "much to check. It did not run. Split it into smaller calls."
)


class Judge:
    def __init__(self, adapter: Adapter, asker: Asker, stopper: Stopper) -> None:
        self._adapter, self._asker, self._stopper = adapter, asker, stopper

    async def denial_for(self, hook: Hook, thread: Thread, *, saved: bool) -> str:
        """Asks the daemon what the hook calls for, and returns any denial. `saved` says that it has a checkpoint."""
        note = hook.note
        if note.event == "PreToolUse":
            return await self._judge_saved_call(hook, thread, saved=saved)
        if note.event == "UserPromptSubmit":
            hook.shown += [] if note.transcript else [NO_TRANSCRIPT]
            self._adapter.busy.set()
            return await self._judge_prompt(hook, thread)
        if note.event == "Stop" and thread.restarts_itself:
            await self._judge_round(hook, thread)
        elif note.event == "Stop" and thread.changed_files:
            await self._tell_of_last_step(hook, thread)
        return ""

    async def send_back(self, hook: Hook, thread: Thread) -> str:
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

    async def _judge_prompt(self, hook: Hook, thread: Thread) -> str:
        verdict = await self._asker.ask_through_hold(hook, thread, thread.step())
        if verdict.command != "stop":
            return ""
        thread.refuse(verdict)
        if self._stopper.is_headless(thread):  # a run whose prompt is only refused exits with 0
            await self._stop_at(hook, thread, verdict)
        await hook.say("tell", for_person(verdict))
        return for_person(verdict)  # the model reads nothing of a prompt that is refused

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
            await hook.record(self._adapter.deadline_ms(hook.note.cwd), op="cancel")
        elif saved and steady_ms() - began > STALE_MS:
            await hook.record(self._adapter.deadline_ms(hook.note.cwd), again=True)
        return deny

    async def _judge_call(self, hook: Hook, thread: Thread) -> str:
        note, status = hook.note, self._adapter.link.status
        with suppress(UnansweredError):  # the call's own question will find the same
            if stop := await self._asker.ask_step(thread, hook.until):
                thread.refuse(stop)
        if thread.stop or (note.too_long and status.mode == "enforce" and not status.paused):
            thread.calls.begin_unasked(note)
            verdict = thread.stop or wire.Command(0, "deny", TOO_LONG)
        else:
            question = thread.calls.begin(note)
            thread.calls[note.call].undecided = True
            verdict = await self._asker.ask_through_hold(hook, thread, question)
        if verdict.command not in ("deny", "stop"):
            if call := thread.calls.get(note.call):
                call.started, call.undecided = now_ms(), False
            return ""
        thread.calls.deny(note.call, now_ms())
        if verdict.command == "stop":
            return await self._stop_at(hook, thread, verdict)
        thread.applied(verdict)
        hook.shown += [verdict.remedy] if verdict.remedy else []
        return verdict.text or "Denied by dsh-sidecar."

    async def _tell_of_last_step(self, hook: Hook, thread: Thread) -> None:
        """Shows the person what the daemon says of a turn's last changes, since no call is left to carry it."""
        with suppress(UnansweredError):
            if (stop := await self._asker.ask_step(thread, hook.until)) and not thread.stop:
                thread.applied(stop, "cancelled")
        for notice in [notice for notice in thread.notices if notice.show]:
            thread.notices.remove(notice)
            thread.applied(notice)
            hook.shown.append(for_person(notice))

    async def _may_go_on(self, hook: Hook, thread: Thread) -> bool:
        """Asks about the request that follows when a turn is sent back, unless that will have a hook of its own."""
        await thread.read_on()
        hook.until = steady_ms() + self._adapter.deadline_ms(hook.note.cwd)
        if "step" not in self._adapter.traits.abilities:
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
