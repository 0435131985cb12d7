"""Turns the lines of one agent, the main one or a subagent, into events. The mod does the same live."""

import math
from typing import Any

from msgspec.structs import replace

from sidecar.harnesses.claude_code.logs import calls
from sidecar.harnesses.claude_code.logs.entries import SIDE_REQUESTS, Block, Entry, Message, Usage
from sidecar.harnesses.log_reader import REMAINDER, Item, Reply, Tools, place_of
from sidecar.protocol import wire

PROVIDER = "anthropic"
NO_MODEL = "<synthetic>"
LONG_REQUEST = 200_000
FINISHES = {"max_tokens": "max-tokens", "tool_use": "tool-calls"}

_UNDESCRIBED: dict[str, Any] = {"digest": 0}


class Agent:
    """One agent's turns. A turn begins with its first reply, so that a command which asks no model makes none."""

    def __init__(self, session: str, parent: str | None, turn: int, tools: Tools, events: list[Item]) -> None:
        self.session, self.parent, self.turn = session, parent, turn
        self.running = self.nested = False
        self.at = 0
        """When it last did something, or was given something to do."""
        self.replies: dict[str, wire.ModelDone] = {}
        """Those whose later lines can still amend them."""
        self._tools, self._events = tools, events
        self._calls: dict[str, tuple[str, int, float]] = {}
        """The open ones, each with its tool, its start and the longest that it can run."""
        self._kind = "task" if parent else ""
        self._announced = False
        self._ending = ""

    @property
    def has_answered(self) -> bool:
        return self._ending != "" or not self.running

    def prompt(self, at: int, kind: str) -> None:
        self.end()
        self.at, self._kind = at, "task" if self.parent else kind or self._kind

    def end(self, otherwise: str = "aborted", at: int = 0) -> None:
        """Ends the running turn. `otherwise` is the reason if the last reply did not end the turn."""
        if not self.running:
            return
        at, reason = max(at, self.at), self._ending or otherwise
        if self.nested:  # such lines lack the last reply, and the final counts of the others
            self._emit(wire.Gap, at, lost=1)
            reason = "completed"
        self._emit(wire.TurnEnd, at, reason=reason)
        self.running, self._ending, self.at = False, "", 0
        self._calls.clear()
        self.replies.clear()

    def note(self, event: type[wire.Event], at: int, **fields: Any) -> None:
        if self.running:
            self._emit(event, at, **fields)

    def reply(self, entry: Entry, message: Message, at: int, cwd: str) -> None:
        """Takes one line of a reply. There is a line for each block, each with the usage so far."""
        usage = message.usage
        if message.model == NO_MODEL or usage is None:
            if entry.failed and self.running:
                self._ending, self.at = "max-tokens" if self._ending == "max-tokens" else "error", at
            return
        done = self.replies.get(message.id) or self._begin_reply(message, at, cwd)
        if usage.output_tokens >= done.output:
            _set_usage(done, usage)
            if usage.iterations:
                self._side_requests(message.id or f"{self.session}/{at}", usage, done)
        if at > done.at:
            done.ms += at - done.at
            done.at = done.mono = at
        self.at = max(self.at, at)
        for block in message.content:
            if type(block) is not Block:
                break
            if block.type == "tool_use":
                done.finish = "tool-calls"
                self._call(block, at, cwd)
            elif block.type == "text" and self._tools is not None:
                done.text_chars += len(calls.text_of(block.text).strip())
        done.finish = FINISHES.get(message.stop_reason or "", done.finish)
        self._ending = "" if done.finish == "tool-calls" else "completed" if done.finish == "stop" else done.finish

    def charge_remainder(self, model: str, counts: dict[str, Any], at: int) -> None:
        """Adds requests that have no line of their own to the last turn."""
        # They are priced as one request, which may be dearer than they were if it counts as a long one.
        estimated = counts.get("input", 0) + counts.get("cache_read", 0) + counts.get("cache_write", 0) > LONG_REQUEST
        self._emit(wire.ModelDone, at, model=model, provider=PROVIDER, purpose=REMAINDER, estimated=estimated, **counts)

    def result(self, block: Block, at: int) -> None:
        if not (call := self._calls.pop(block.tool_use_id, None)):
            self._note_missing_lines(at)
            return
        (tool, started, longest_ms), self.at = call, max(self.at, at)
        outcome = calls.outcome_of(tool, block)
        self._events.append(
            wire.ToolDone(
                session=self.session,
                turn=self.turn,
                at=at,
                mono=at,
                call=block.tool_use_id,
                outcome=outcome,
                started=started,
                # A log does not show the wait for a person's approval, but a call past its timeout has had one.
                ms=max(0, at - started) if at - started <= longest_ms else 0,
                **(_UNDESCRIBED if self._tools is None else calls.describe_result(tool, block)),
            )
        )

    def _begin_reply(self, message: Message, at: int, cwd: str) -> wire.ModelDone:
        began = min(self.at or at, at)
        if self._calls:  # a model is not asked again before all its calls have their results
            self._note_missing_lines(began, *self._calls)
        if not self.running:
            if not self._announced:
                self._announced = True
                self._emit(wire.Session, began, parent=self.parent, **place_of(cwd))
            self.running, self.turn = True, self.turn + 1
            self._emit(wire.TurnStart, began)
            if self._kind:
                self._emit(wire.Message, began, kind=self._kind)
            self._kind = ""
        session, turn, model = self.session, self.turn, message.model
        done = wire.ModelDone(session=session, turn=turn, at=at, mono=at, model=model, provider=PROVIDER, ms=at - began)
        reply = Reply(message.id or f"{session}/{at}", done)
        if self._tools is not None:
            reply.step = wire.Step(
                session=session, turn=turn, at=began, mono=began, id=0, model=model, provider=PROVIDER
            )
        self.replies[reply.id] = done
        self._events.append(reply)
        return done

    def _note_missing_lines(self, at: int, *unanswered: str) -> None:
        """Tells the guards of a replay that a log is split, so that they do not judge by a history with holes."""
        if self._tools is None or not self.running:
            return
        for call in unanswered:
            self._emit(wire.ToolDone, at, call=call, outcome="ok", started=self._calls.pop(call)[1])
        self._emit(wire.Gap, at, lost=1)

    def _side_requests(self, reply: str, usage: Usage, step: wire.ModelDone) -> None:
        """Takes the requests that the provider made within a reply, such as an advisor's."""
        for number, request in enumerate(usage.side_requests()):
            if (name := f"{reply}/{number}") not in self.replies:
                purpose = SIDE_REQUESTS[request.type or ""]
                self.replies[name] = replace(step, model=request.model or step.model, purpose=purpose, ms=0)
                self._events.append(Reply(name, self.replies[name]))
            _set_usage(self.replies[name], request)

    def _call(self, use: Block, at: int, cwd: str) -> None:
        described = _UNDESCRIBED if self._tools is None else calls.describe_call(use, self._tools.get(use.name))
        longest_ms = math.inf if self._tools is None else calls.longest_ms(use.name, described["text"])
        self._calls[use.id] = (use.name, at, longest_ms)
        self._events.append(
            wire.ToolCall(
                session=self.session,
                turn=self.turn,
                at=at,
                mono=at,
                id=0,
                call=use.id,
                tool=use.name,
                cwd=cwd,
                **described,
            )
        )

    def _emit(self, kind: type[wire.Event], at: int, /, **fields: Any) -> None:
        self._events.append(kind(session=self.session, turn=self.turn, at=at, mono=at, **fields))


def _set_usage(done: wire.ModelDone, usage: Usage) -> None:
    done.tier = usage.tier
    done.input, done.output, done.cache_read, done.cache_write, done.cache_write_1h, done.searches = (
        usage.counts().values()
    )
