"""The thread of a harness whose hooks lead its turns: they begin them, end them and can stop them.

Its dialect gives a `turn_id` only for a prompt, and no call has an id. It may also give these events:

- `Step`: a model request is about to be made. With the ability `step`, each has this hook.
- `Gate`: a call that has had its `PreToolUse` is about to run, and only this hook can end the turn.
- `CutOff`: the reply has reached its limit of tokens.
- `SessionEnd`.
"""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any, ClassVar

import psutil

from policies.units import digest
from sidecar.days import now_ms
from sidecar.host.gateway.command_hooks.estimate import context_of, unfinished
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.saved import Failure, Restart
from sidecar.host.gateway.command_hooks.thread import Program, Thread
from sidecar.protocol import wire

BARE_REQUESTS = 3
"""This many requests in a row with no hook show that something keeps a turn going."""
BIRTH_SLACK_MS = 1000
"""Linux dates a process from the time of booting, which it gives in whole seconds."""
REPORTING_MS = 1000
"""A command that ran between two looks at the harness's processes has begun its last hook within this time."""
SETTLING_MS = 5000
"""A process that has been gone this long with no hook was not a call's command."""
WORK = ("Step", "PreToolUse")


class HookLedThread(Thread):
    """A harness's subclass has `read`, which calls `charge` for each request, and `first_offset`."""

    provider: ClassVar[str] = ""
    """Empty if the harness does not say, so that the maker's price applies."""
    max_sent_back: ClassVar[int] = 2**31
    """How often in a row the harness lets a turn be sent back."""
    subagents_outlive_calls: ClassVar[bool] = False
    hides_subagents: ClassVar[bool] = False
    """The terminal does not draw what a subagent's hooks show."""
    lag_ms = 0
    """How long after a reply its usage may be dated."""
    is_cut = False
    """The latest reply was cut off."""
    unanswered = False
    """A `Step` has had no reply yet."""
    requesting = False
    """A request has been sent, and has had neither a reply nor an error."""
    context = 0
    """The tokens of the latest step, which the next one reads again."""
    sent_back = _bare_requests = _command_seen_at = 0
    stop_ignored = stop_shown = False
    """A hook has tried to stop the turn (`stop_shown`), and the model was asked again all the same."""

    def stopping_hook(self, note: Note) -> str:
        """Returns the event whose answer ends the turn: the hook's own, a `Gate` that follows it, or none."""
        return note.event

    def position_of(self, note: Note) -> int:
        """Returns the `end` up to which `read` has to go for a hook."""
        return note.offset

    async def interrupt(self, program: Program) -> bool:
        """Signals a headless run. Any other turn ends only at its next hook, so its running command is ended."""
        with suppress(psutil.Error):
            if program.process and not self.saved.parent and self.dialect.is_headless(program.process.cmdline()):
                program.process.send_signal(signal.SIGINT)
                program.stop = self.stop
                return True
            running = [call.started for call in self.calls.values() if call.is_shell and not call.undecided]
            if program.process and self.stop and running:
                await asyncio.to_thread(_end_commands, program.process, min(running))
        return False

    def follow_approval(self) -> None:
        """Moves the open calls' `ran_at` on, for as long as the harness has started no command."""
        calls, now = self.calls.values(), now_ms()
        if not (any(call.asked_person for call in calls) and any(call.is_shell for call in calls)):
            return
        with suppress(psutil.Error):
            children = _children_since(psutil.Process(self.saved.pid), min(call.started for call in calls))
            if not all(is_hook for _, is_hook in children):
                self._command_seen_at = now
            for call in calls:
                is_settled = self._command_seen_at < max(call.started, now - SETTLING_MS)
                if is_settled and not (children and call.ran_at):
                    call.ran_at = now - REPORTING_MS

    async def hear(self, note: Note) -> None:
        """Gives the hook its turn and its call an id, and brings the thread up to its moment."""
        saved = self.saved
        saved.provider = self.provider
        if saved.transcript and saved.pid != note.pid and not saved.running:
            # Whatever came in between ran unguarded, and is charged from the log.
            self.offset = saved.offset = self.first_offset(note)
        if saved.transcript and (saved.running or note.turn_id):
            await self.read(self.position_of(note))
        if note.event == "UserPromptSubmit":
            self.attended = self._is_at_a_terminal(note.pid)
        lost_prompt = self._name_turn(note)
        self._name_call(note)
        if note.turn_id and note.turn_id not in saved.turns:
            self._end_earlier_turn(note)
            saved.turn_at, saved.turn_offset = note.began or note.at, note.offset
            self.is_cut = self.unanswered = self.stop_ignored = self.stop_shown = False
            self.sent_back = 0
            with suppress(OSError):  # so that another outage is told of
                self._file.with_suffix(".told").unlink()
        await super().hear(note)
        self._bare_requests, self.stepping = 0, False
        self.unanswered |= note.event == "Step"
        if note.event == "Step":  # a failed request is tried again
            self._end_request(note.at, failed=True)
        self.is_cut = note.event == "CutOff" or (self.is_cut and note.event not in WORK)
        if lost_prompt:
            self.report(wire.Gap(**self.stamp(note.at), lost=1))

    async def catch_up(self, note: Note) -> None:
        """Starts the turn first. If its prompt's hook was lost, what is logged already belongs to it."""
        if note.turn_id:
            self.start_turn(note.turn_id, note.at)
        await self.read(self.position_of(note))

    def charge(self, at: int, model: str, **fields: Any) -> None:
        """Reports a request's usage. Calls that are still open by a step's reply will have no further hook."""
        self.heard_at = now_ms()
        if not fields.get("purpose"):
            self.model, self.unanswered, self.stop_ignored = model or self.model, False, self.stop_shown
            self.context = context_of(fields)
            self.requesting = False
            for name, call in list(self.calls.items()):
                if call.started < at - self.lag_ms:
                    self.calls.close(name, call.last_outcome, at)
            self._bare_requests += 1
            self.stepping |= self._bare_requests >= BARE_REQUESTS and bool(self.saved.running)
        self.report(wire.ModelDone(**self.stamp(at), model=model or self.model, provider=self.provider, **fields))

    def end_turn(
        self, reason: str, at: int, turn_id: str | None = None, place: int = 0, failure: Failure | None = None
    ) -> None:
        self._end_request(at, failed=bool(failure))
        super().end_turn(reason, at, turn_id, place, failure)

    def _end_request(self, at: int, *, failed: bool) -> None:
        """Estimates the request under way, of which no usage is logged. One that failed before any reply is free."""
        if self.requesting and self.saved.running and (not failed or self.reply_has_begun()):
            key = digest(f"interrupted {self.saved.running} {self.step_began}", 6)
            self.charge(at, "", key=key, purpose="interrupted", **unfinished(self.context))
        self.requesting = False

    def reply_has_begun(self) -> bool:
        """Whether a part of the latest request's reply is known to have come."""
        return False

    def failure(self) -> Failure | None:
        """Returns why the latest request has had no reply, if the provider is known to have failed it."""
        return None

    def report_changes(self, note: Note) -> None:
        """Names the call by its id. The checkpoint recorder knows it as the hook does, by its digest."""
        for fields in note.changes:
            if fields["call"] and note.call.startswith(fields["call"]):
                fields["call"] = note.call
        super().report_changes(note)

    def go_on(self) -> None:
        """Expects the hook that the harness fires for our text, as if a person had typed it."""
        super().go_on()
        self.saved.own_prompt, self.sent_back = self.saved.running, self.sent_back + 1
        self.save()

    def follow_up(self, followup: wire.Command) -> None:
        """Ends a turn that was cut off, and begins the one that continues it."""
        self.end_turn("max-tokens", at := now_ms())
        if restart := self.saved.restart:
            restart.verdict, restart.launched, self.is_cut = followup, at, False
            self.start_turn(f"after {at}", at)
        self.go_on()

    def run_again(self, text: str) -> None:
        """Has the job start the harness again with a prompt, in what is the same turn to the daemon."""
        waiting = wire.Command(0, "hold")
        self.saved.restart = Restart(self.saved.running, "aborted", now_ms(), verdict=waiting, interrupted=True)
        self.next_prompt = text
        self.end_turn("aborted", now_ms())

    def finish(self, at: int, reason: str) -> None:
        """Ends the running turn. Only after a provider's fault may it go on."""
        if self.saved.running:
            failure = self.failure() if self.requesting else None
            reason = "error" if self.unanswered else "max-tokens" if self.is_cut else reason
            self.end_turn(reason, at, failure=failure)
            if not failure:
                self.end_restart()
            self.save()

    def _name_turn(self, note: Note) -> bool:
        """Fills in the hook's turn. Returns whether that is one whose prompt's hook was lost."""
        saved, same_process = self.saved, self.saved.pid == note.pid
        if note.turn_id:
            if saved.running and saved.own_prompt == saved.running and same_process:
                note.turn_id = saved.running
            return False
        if note.event in (*WORK, "Stop"):
            saved.own_prompt = ""
        is_new = note.event in WORK and not (same_process and (saved.running or self.stop))
        is_new |= note.event in ("PostToolUse", "Stop", "SubagentStop") and not saved.turns
        note.turn_id = f"at {note.began}" if is_new else next(reversed(saved.turns), "")
        return is_new and not (same_process or saved.parent)

    def _name_call(self, note: Note) -> None:
        """Pairs a hook with the oldest open call that has its arguments, or else its tool: a person may edit them."""
        own = f"{note.call}.{note.began}"
        if note.event == "PreToolUse":
            note.call = own
        elif note.event == "PostToolUse":
            same_tool = [name for name, call in self.calls.items() if call.tool == note.tool]
            note.call = min(same_tool, key=lambda name: not name.startswith(note.call), default=own)
        elif note.event == "PermissionRequest":
            note.tool = call.tool if (call := self.calls.latest()) else ""

    def _end_earlier_turn(self, note: Note) -> None:
        if self.saved.running and not note.command:
            self.end_turn("aborted" if self.saved.pid == note.pid else "interrupted", note.at)

    def _is_at_a_terminal(self, pid: int) -> bool:
        with suppress(psutil.Error):
            process, stdin = psutil.Process(pid), f"/proc/{pid}/fd/0"
            is_piped = os.path.exists(stdin) and os.path.realpath(stdin) != process.terminal()  # noqa: PTH110
            return bool(process.terminal()) and not (is_piped or self.dialect.is_headless(process.cmdline()))
        return False


def _end_commands(harness: psutil.Process, since: int) -> None:
    """Kills what the harness has started since then, hooks aside."""
    for child, is_hook in _children_since(harness, since):
        with suppress(psutil.Error):
            for process in () if is_hook else (child, *child.children(recursive=True)):
                with suppress(psutil.Error):
                    process.kill()


def _children_since(harness: psutil.Process, at: int) -> list[tuple[psutil.Process, bool]]:
    """Returns the processes that the harness has started since then, each with whether it is one of our hooks."""
    found = []
    for child in harness.children():
        with suppress(psutil.Error):
            if child.create_time() * 1000 >= at - BIRTH_SLACK_MS and (words := child.cmdline()):
                found.append((child, "sidecar_hook" in " ".join(words)))
    return found
