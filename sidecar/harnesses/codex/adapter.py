"""What the gateway does for Codex besides answering its hooks: it follows the transcript, and ends and starts turns."""

import asyncio
import signal
from functools import cached_property, partial
from typing import Any, ClassVar

import psutil

from sidecar.days import now_ms
from sidecar.harnesses.codex import control, dialect
from sidecar.harnesses.codex.logs import entries, limits, tail
from sidecar.harnesses.codex.logs.polls import Polls
from sidecar.harnesses.codex.title import title_request
from sidecar.harnesses.codex.traits import TRAITS
from sidecar.harnesses.log_tail import follow, length_of
from sidecar.host.clients.notes import Dialect
from sidecar.host.gateway.command_hooks.adapter import HookAdapter
from sidecar.host.gateway.command_hooks.estimate import FIRST_REQUEST_TOKENS
from sidecar.host.gateway.command_hooks.note import Note
from sidecar.host.gateway.command_hooks.thread import Program, Thread
from sidecar.protocol import wire

OUR_TRIGGER = "dsh-sidecar"
EXIT_CODE_LOOKS = 10
SCRIPT_PATIENCE_MS = 25_000
"""Codex waits 30 s for a script, and then asks the model again."""
TITLE_KEY = 1
"""Other keys are digests, or offsets past the transcript's first line."""
BARE_REQUESTS = 3
"""This many requests in a row with no call show that something keeps a turn going. Two may be a compaction."""
CAPS = ("spend cap reached", "quota reached")
HOOKED_ITEMS = ("CommandExecution", "FileChange", "McpToolCall")


class CodexThread(Thread):
    dialect: ClassVar[Dialect] = dialect
    _text_chars = _step_calls = _searches = _bare_requests = 0
    _header: entries.Header | None = None
    _in_review = False
    """A review has begun. It is a thread of its own, and this transcript only repeats the start of its turn."""
    _requesting = False
    """A request is under way, whose usage is not in the transcript yet."""
    _context = 0
    """The tokens of the last request and its reply."""
    _answered = False
    """A reply has come whose reading of the usage windows is not in the transcript yet."""
    _full_until = 0
    _has_windows: bool | None = None

    @classmethod
    def parent_of(cls, note: Note) -> str:
        header = tail.header_of(note.transcript)
        return (header and header.parent) or note.root

    @cached_property
    def _polls(self) -> Polls:
        return Polls()

    @property
    def is_finishing(self) -> bool:
        """Counts from the reply that made the latest call. After one more reply, something keeps the turn going."""
        return self._bare_requests == BARE_REQUESTS - 1

    def go_on(self) -> None:
        super().go_on()
        self._bare_requests = 0

    def first_offset(self, note: Note) -> int:
        """Goes back to the start of the turn, which has its settings. A goal fires no hook before its first request."""
        return tail.start_of_turn(note.transcript, note.turn_id, note.offset) or note.offset

    def patience_ms(self, note: Note) -> int | None:
        """A subagent's parent, too, asks the model again when it has waited long enough."""
        return SCRIPT_PATIENCE_MS if note.call.startswith("exec-") or self._is_spawned else None

    @property
    def _is_review(self) -> bool:
        return bool(self._header and self._header.source == {"subagent": "review"})

    @property
    def _is_spawned(self) -> bool:
        return bool(self.saved.parent) and not self._is_review

    def log_end(self) -> int:
        return length_of(self.saved.transcript)

    async def read(self, end: int) -> None:
        path = self.saved.transcript
        async with self.reading:
            if not self._header and (header := tail.header_of(path)):
                self._header, self.saved.provider = header, self.saved.provider or header.model_provider or ""
            async for offset, line in follow(path, self.offset, end, entries.decode_line):
                self.offset, self.heard_at = offset, now_ms()
                if line:
                    self._take(line)

    async def await_result(self, note: Note) -> None:
        """Waits for a command's exit code. It is only in the transcript, which Codex writes in the background."""
        call = self.calls.get(note.call)
        for _ in range(EXIT_CODE_LOOKS):
            if not (call and call.is_shell and note.transcript) or call.exit is not None:
                return
            await asyncio.sleep(0.005)
            await self.read_on()

    async def interrupt(self, program: Program) -> bool:
        """Signals `codex exec` or `codex review`, or else asks the server that the terminals share.

        An editor, and a terminal with `--profile`, `-c` or `--no-daemon`, has a server that nobody else can reach.
        """
        if not program.process:
            return False
        try:
            if dialect.is_headless(program.process.cmdline()):
                if self._is_spawned and self.stop and not any(cap in self.stop.text for cap in CAPS):
                    return False  # the signal would end its parent's work too, which only a cap calls for
                program.process.send_signal(signal.SIGINT)
                program.stop = self.stop
                return True
        except psutil.Error:
            return False
        saved = self.saved
        known_as = (self._is_review and saved.parent) or saved.id  # to the server, a review is a turn of its parent
        running = set(self.calls) if self.stop else set()  # a turn that is only paused still needs its commands
        if await control.request(program.process, "turn/interrupt", threadId=known_as, turnId=saved.running) is None:
            return False
        if running:
            await control.end_commands(program.process, known_as, running)
        return True

    async def can_restart(self, program: Program) -> bool:
        if not program.process or not await asyncio.to_thread(control.serves_a_terminal, program.process):
            return False
        loaded = await control.request(program.process, "thread/loaded/list")
        return self.saved.id in (loaded or {}).get("data", ())

    async def restart(self, program: Program, text: str) -> bool:
        """Asks the terminals' server for a turn. With no text, it refuses while a turn runs."""
        turn = {"threadId": self.saved.id, "input": [{"type": "text", "text": text}] if text else []}
        started = await self.can_restart(program) and await control.request(
            program.process, "turn/start", turnTrigger=OUR_TRIGGER, **turn
        )
        return bool(started)

    def _take(self, line: entries.Line) -> None:
        at = line.at
        match data := line.data:
            case entries.TurnEnd():
                if self._requesting and data.reason == "aborted" and data.turn_id == self.saved.running:
                    self._charge_cut_request(at)
                self._charge_title(data.turn_id or self.saved.running, at)
                self._in_review = self._requesting = False
                failure = None
                if (error := data.error) and data.reason == "error":
                    failure = limits.failure_of(error.message, error.codex_error_info, at, self._full_until)
                self.end_turn(data.reason, at, data.turn_id, self.offset, failure)
            case entries.TurnStart() if self._in_review and data.root_turn_id != data.turn_id:
                pass
            case entries.TurnStart() if data.turn_id:
                self.restarts_itself = data.trigger == "goal"
                self.parents_turn = data.root_turn_id if self._is_review else None
                self._step_calls = self._bare_requests = 0
                self.attended = data.trigger == "user"
                self._full_until = 0
                self.start_turn(data.turn_id, at, self.offset, foreign=data.trigger not in (OUR_TRIGGER, "exec", None))
                if self.restarts_itself:
                    self.report(wire.Message(**self.stamp(at), key=self.offset, kind="goal"))
                self.stepping = self._requesting = self.restarts_itself  # no prompt's hook asks about its first step
            case entries.SettingsApplied(thread_settings=settings):
                self.saved.provider = settings.model_provider_id or self.saved.provider
                self.saved.tier = settings.service_tier or ""
            case entries.UsageRecord() if not (self._header and self._header.reviews_approvals):
                self._charge(data, at)
            case entries.RawResponse() if data.guardian and data.token_usage:
                fields = data.token_usage.counts() | {"place": self.offset, "purpose": "review"}
                self._report_usage(at, data.guardian.parent_turn_id, data.guardian.model, fields)
            case entries.TokenCount():
                self._take_windows(limits.rate_limits_of(data.rate_limits), at)
            case entries.WebCall():
                self._searches += data.is_search
            case entries.Compacted():
                self.report(wire.Compaction(**self.stamp(at), place=self.offset))
                if self.is_finishing:  # that reply was the summary, and the step is still to come
                    self._bare_requests, self.stepping = self._bare_requests - 1, bool(self.saved.running)
            case entries.Completed(item=item):
                self._take_item(item, at, data.turn_id)
            case entries.Call():
                self._step_calls, self._bare_requests = self._step_calls + 1, 0
                self._polls.called(data, at)
            case entries.Output():
                self._polls.returned(data.call_id, at)
                self._step_calls = max(0, self._step_calls - 1)
                if not self._step_calls:
                    self._end_step(at)
                    self._requesting |= b"aborted by user" not in bytes(memoryview(data.output)[:256])

    def _take_windows(self, read: limits.RateLimits | None, at: int) -> None:
        answered, self._answered = self._answered, False
        readings, self._full_until = (read.readings(), read.full_until(at)) if read else ([], 0)
        if readings or (answered and self._has_windows is not False):
            overage = bool(answered and self._full_until and read and read.credits and read.credits.has_credits)
            self.report(wire.Windows(**self.stamp(at), place=self.offset, readings=readings, overage=overage))
            self._has_windows = bool(readings)

    def _take_item(self, item: entries.Item, at: int, turn_id: str | None) -> None:
        self._text_chars += item.text_chars
        self._in_review = item.type == "EnteredReviewMode"
        self._requesting |= item.type == "UserMessage"
        if call := self.calls.get(item.id):
            call.exit = item.exit_code
            call.ran_at = 0 if item.ran_ms is None else at - item.ran_ms
        elif item.type in HOOKED_ITEMS and turn_id == self.saved.running and item.source != "user_shell":
            self.calls.expect_hook(item.id)
        if item.status == "declined":
            self.calls.close(item.id, "refused", at)

    def _end_step(self, at: int) -> None:
        """Closes the calls that failed, which have no PostToolUse. Only a shell command goes on past its step."""
        self.step_began, self.stepping = at, bool(self.saved.running)
        for name, call in list(self.calls.items()):
            if not call.is_shell and call.started <= at:
                self.calls.close(name, "refused" if call.asked_person else "error", at)

    def _charge(self, record: entries.UsageRecord, at: int) -> None:
        fields = {"place": self.offset, "ms": max(0, at - (self.step_began or at))}
        fields |= {"text_chars": self._text_chars, "searches": self._searches, "after_wait": self._polls.take()}
        self._bare_requests += 1
        self.stepping |= self._bare_requests >= BARE_REQUESTS and bool(self.saved.running)
        self._report_usage(at, record.turn_id, record.model, fields | record.usage.counts())
        self.step_began, self._text_chars, self._searches, self._requesting = at, 0, 0, False
        self._answered = True
        self._context = record.usage.input_tokens + record.usage.output_tokens

    def _charge_cut_request(self, at: int) -> None:
        """Estimates a request that was interrupted, of which Codex logs no usage: the conversation, read once more."""
        counts = {"cache_read": self._context} if self._context else {"input": FIRST_REQUEST_TOKENS}
        fields = {"key": self.offset, "purpose": "interrupted", "estimated": True, "searches": self._searches}
        self._report_usage(at, None, None, fields | counts)
        self._searches = 0

    def _charge_title(self, turn_id: str, at: int) -> None:
        saved, header = self.saved, self._header
        if (
            header
            and turn_id
            and (fields := title_request(saved.transcript, header, turn_id, self.model, self._context))
        ):
            self.report(wire.ModelDone(**self.stamp(at, turn_id), key=TITLE_KEY, provider=saved.provider, **fields))

    def _report_usage(self, at: int, turn_id: str | None, model: str | None, fields: dict[str, Any]) -> None:
        saved, stamp = self.saved, self.stamp(at, turn_id)
        self.report(
            wire.ModelDone(**stamp, model=model or self.model, provider=saved.provider, tier=saved.tier, **fields)
        )


ADAPTER = partial(HookAdapter, CodexThread, TRAITS)
