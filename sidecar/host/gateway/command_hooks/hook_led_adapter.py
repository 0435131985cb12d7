"""Answers the hooks of a harness whose turns are led by them, as `hook_led.py` describes."""

import asyncio
from contextlib import suppress
from typing import cast

from sidecar.days import now_ms
from sidecar.host.gateway.command_hooks.adapter import HookAdapter
from sidecar.host.gateway.command_hooks.asking import UnansweredError
from sidecar.host.gateway.command_hooks.hook import Hook
from sidecar.host.gateway.command_hooks.hook_led import HookLedThread
from sidecar.host.gateway.command_hooks.judge import Judge
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.thread import Thread, for_person
from sidecar.protocol import wire


class HookLedJudge(Judge):
    async def denial_for(self, hook: Hook, thread: Thread, *, saved: bool) -> str:
        if hook.note.event == "Step":
            verdict = await self._asker.ask_through_hold(hook, thread, thread.step())
            thread.step_began = now_ms()
            cast("HookLedThread", thread).requesting = verdict.command != "stop"
            return await self._stop_at(hook, thread, verdict) if verdict.command == "stop" else ""
        if hook.note.event == "Gate" and thread.stop:
            for call in thread.calls.values():
                call.undecided = True
            return thread.stop.text
        return await super().denial_for(hook, thread, saved=saved)

    async def _judge_prompt(self, hook: Hook, thread: Thread) -> str:
        is_ours = hook.note.turn_id == thread.saved.running and cast("HookLedThread", thread).sent_back
        if is_ours or "step" in self._adapter.traits.abilities:
            return ""
        if (verdict := await self._asker.ask_through_hold(hook, thread, thread.step())).command != "stop":
            cast("HookLedThread", thread).requesting = True
            return ""
        thread.refuse(verdict)
        await hook.say("refusal", for_person(verdict))
        return for_person(verdict)

    async def _stop_at(self, hook: Hook, thread: Thread, stop: wire.Command) -> str:
        """Stops a turn with an answer where that works, and otherwise as `stopping.py` describes."""
        assert isinstance(thread, HookLedThread)
        thread.refuse(stop)
        event = thread.stopping_hook(hook.note)
        told = "" if thread.stop_shown else stop.remedy if event == hook.note.event else for_person(stop)
        thread.stop_shown = True
        if event == hook.note.event:
            hook.shown += [told] if told else []
            return stop.text
        if told:
            await hook.say("tell", told)
        return "" if event and not thread.stop_ignored else await super()._stop_at(hook, thread, stop)

    async def send_back(self, hook: Hook, thread: Thread) -> str:
        """Continues a reply that was cut off, or else waits for the job's check."""
        assert isinstance(thread, HookLedThread)
        if thread.unanswered or not thread.saved.running:
            return ""
        can_block = thread.sent_back < thread.max_sent_back
        if thread.is_cut:
            return await self._continue(hook, thread) if can_block else ""
        text = await super().send_back(hook, thread)
        if text and not can_block:
            if await self._asker.restarter.can_restart(thread):
                thread.run_again(text)
            return ""
        return text

    async def _continue(self, hook: Hook, thread: HookLedThread) -> str:
        with suppress(UnansweredError):
            verdict = thread.stop or await self._asker.ask(thread, wire.CutOff(**thread.stamp(), id=0), hook.until)
            if verdict.command == "stop":
                thread.refuse(verdict)
            elif verdict.command == "followup":
                await hook.say("wait", verdict.delay_ms + 2 * self._adapter.deadline_ms(hook.note.cwd))
                await asyncio.sleep(verdict.delay_ms / 1000)
                if await self._may_go_on(hook, thread):
                    thread.follow_up(verdict)
                    return verdict.text
                thread.applied(verdict, "cancelled")
        return ""


class HookLedAdapter(HookAdapter):
    judge_kind = HookLedJudge

    async def _settle(self, thread: Thread, note: Note, *, stopped: bool = False) -> None:
        """Ends the turn that a hook has ended, and the turns of the subagents that cannot be running any more."""
        assert isinstance(thread, HookLedThread)
        if stopped or note.event in ("Stop", "SubagentStop", "SessionEnd"):
            thread.finish(max(note.at, thread.step_began), "interrupted" if note.event == "SessionEnd" else "completed")
        if not (thread.calls or thread.subagents_outlive_calls):
            for other in list(self._threads.by_id.values()):
                if isinstance(other, HookLedThread) and other.saved.parent == thread.saved.id and other.saved.running:
                    await other.read(other.log_end())
                    other.finish(note.at, "completed")

    def _with_subagents(self, hook: Hook, thread: Thread) -> list[str]:
        """Repeats nothing where the person sees what a subagent's hooks show."""
        assert isinstance(thread, HookLedThread)
        return super()._with_subagents(hook, thread) if thread.hides_subagents else hook.shown

    def _carries_notices(self, note: Note) -> bool:
        """Only a call's result can carry a text for the model."""
        return note.event == "PostToolUse"
