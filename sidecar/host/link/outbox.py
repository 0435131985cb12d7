"""Packs events into numbered frames, and sends each frame until the daemon replies to it.

bridge/src/bus/outbox.js is the same for dsh.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from itertools import chain

from sidecar.days import now_ms
from sidecar.host.link.entries import Entry, Frame, dumps, gaps_for
from sidecar.host.link.spool import Backlog, Spool
from sidecar.protocol import wire

FRAME_EVENTS = 512
FRAME_BYTES = 60_000
MAX_EVENTS = 20_000
MAX_BYTES = 16 << 20
BACKGROUND_FRAMES = 4
"""The frames in flight while no question waits. The next question will have to follow them."""
URGENT_FRAMES = 12
"""The same while a question waits behind its own session's backlog."""
LINGER_S = 0.005
RESEND_S = 0.25
MAX_RESEND_S = 1.0
TRIES = 3
SHORT_BYTES = 1024
"""A broker drops a long message silently. So a longer frame is withdrawn after `TRIES`, and then split."""
BROKER_LIMIT = "the broker drops long messages; raise its limit to 4 MiB"


class Outbox:
    def __init__(self, publish: Callable[[str], bool], spool: Spool, backlog: Backlog | None = None) -> None:
        self.backlog = backlog or Backlog()
        self.window = 1
        self.on_answer: Callable[[Entry, list[wire.Command] | str], None] = lambda entry, response: None
        """Called for a question that is still awaited, with its commands or why there are none."""
        self.on_loss: Callable[[str], None] = lambda cause: None
        self.on_resend: Callable[[], object] = lambda: None
        self._publish, self._spool = publish, spool
        self._bytes = sum(entry.size for entry in self.backlog.queue)
        self._frame_bytes = FRAME_BYTES
        self._loop = asyncio.get_running_loop()
        self._flushing: asyncio.Handle | None = None
        self._resending: asyncio.Handle | None = None

    @property
    def empty(self) -> bool:
        return not (self.backlog.frames or self.backlog.queue)

    @property
    def has_kept_up(self) -> bool:
        """Nothing is held back or had to be sent twice, and no question that the daemon may lack was given up."""
        sent_once = all(frame.tries == 1 and not frame.due for frame in self.backlog.frames)
        given_up = (entry.question is not None and not entry.awaited for entry in self.pending())
        return sent_once and not self.backlog.queue and not any(given_up)

    def pending(self) -> list[Entry]:
        return [*chain.from_iterable(frame.entries for frame in self.backlog.frames), *self.backlog.queue]

    def has_room(self, essential: bool) -> bool:
        """Whether another event fits. The last quarter is kept for essential events."""
        share = 1 if essential else 0.75
        return len(self.backlog.queue) < MAX_EVENTS * share and self._bytes < MAX_BYTES * share

    def push(self, entry: Entry) -> None:
        self.backlog.queue.append(entry)
        self._bytes += entry.size
        self._spool.add(entry)
        if entry.awaited:
            self.hurry()
        elif not self._flushing:
            self._flushing = self._loop.call_later(LINGER_S, self.flush)

    def hurry(self) -> None:
        """Sends what is queued in the event loop's next turn, since somebody waits for it."""
        if self._flushing:
            self._flushing.cancel()
        self._flushing = self._loop.call_soon(self.flush)

    def send_gone(self) -> None:
        """Sends the last will in a frame, which is acknowledged. Call it when the outbox is empty."""
        self.backlog.seq += 1
        self.backlog.frames.append(Frame(self.backlog.seq, gone=True))
        self.flush()

    def resend(self) -> None:
        """Sends all that is in flight again, for a daemon that has just appeared."""
        for frame in self.backlog.frames:
            frame.due = True
        self.flush()

    def flush(self) -> None:
        self._flushing = None
        backlog, frames = self.backlog, self._unanswered()
        # A later frame may be making the broker hang up before the first one's reply comes.
        room = 1 if frames and frames[0].tries >= TRIES else self.window
        for frame in frames[:room]:
            if frame.due and not self._send(frame):
                return
        if any(frame.due for frame in frames):
            return
        while entries := self._next_entries():
            taken = set(entries)
            backlog.queue = [entry for entry in backlog.queue if entry not in taken]
            backlog.seq += 1
            backlog.frames.append(frame := Frame(backlog.seq, entries))
            self._bytes -= frame.size
            self._spool.frame(frame)
            if not self._send(frame):
                return

    def in_flight(self, seq: int) -> Frame | None:
        return next((frame for frame in self._unanswered() if frame.seq == seq), None)

    def receive(self, frame: Frame, reply: wire.Reply) -> None:
        first = self._unanswered()[0]
        if reply.error or reply.early or (reply.refused and frame is not self.backlog.frames[0]):
            frame.tries, frame.due = min(frame.tries, TRIES - 1), frame is not first
            if reply.early and first.tries == 1:
                self._send(first)
            return
        frame.settled, frame.withdrawn = True, reply.withdrawn
        if not reply.withdrawn:
            self._spool.done(frame.seq)
            self._answer(frame, reply)
        self._advance()
        if frame is first:
            self._schedule_resend()
        self.flush()

    def stop(self) -> None:
        for handle in (self._flushing, self._resending):
            if handle:
                handle.cancel()

    def _unanswered(self) -> list[Frame]:
        return [frame for frame in self.backlog.frames if not frame.settled]

    def _next_entries(self) -> list[Entry]:
        """The next frame's events, if one may go. Those of the lanes in which a question waits go first."""
        frames, queue = self.backlog.frames, self.backlog.queue
        if not queue or len(frames) >= self.window or any(frame.withdrawn for frame in frames):
            return []
        asking = {entry.lane for entry in queue if entry.awaited}
        if asking and (len(queue) > FRAME_EVENTS or self._bytes > self._frame_bytes):
            lanes = defaultdict(list)
            for entry in queue:
                if entry.lane in asking:
                    lanes[entry.lane].append(entry)
            shortest_first = sorted(lanes.values(), key=len)
            queue = list(chain.from_iterable(shortest_first))
        chosen: list[Entry] = []
        size = 0
        for entry in queue[:FRAME_EVENTS]:
            size += entry.size
            if chosen and size > self._frame_bytes:
                break
            chosen.append(entry)
        has_turn = len(frames) < (URGENT_FRAMES if asking else BACKGROUND_FRAMES)
        return chosen if has_turn or any(entry.awaited for entry in chosen) else []

    def _send(self, frame: Frame) -> bool:
        frames, is_first = self.backlog.frames, frame is self._unanswered()[0]
        head = {"seq": frame.seq, "oldest": frames[0].seq, "sent": now_ms()}
        if frames[0].withdrawn or (is_first and frame.tries >= TRIES and frame.size > SHORT_BYTES):
            sent = self._publish(dumps(head | {"withdrawn": True}))
        else:
            body = {"gone": True} if frame.gone else {"events": [entry.to_send() for entry in frame.entries]}
            sent = self._publish(dumps(head | body))
        frame.due, frame.tries = not sent, frame.tries + sent
        if is_first:
            self._schedule_resend()
        return sent

    def _schedule_resend(self) -> None:
        """Sets the timer that resends the first frame. The daemon says which of the others came too early."""
        if self._resending:
            self._resending.cancel()
        for first in self._unanswered()[:1]:
            wait = min(RESEND_S * 2 ** min(max(0, first.tries - 2), TRIES), MAX_RESEND_S)
            self._resending = self._loop.call_later(wait, self._time_out, first)

    def _time_out(self, first: Frame) -> None:
        self.on_resend()
        self._send(first)

    def _answer(self, frame: Frame, reply: wire.Reply) -> None:
        for entry in frame.entries:
            if entry.question is None:
                continue
            own = [command for command in reply.commands if command.question == entry.question]
            if entry.awaited:
                cause = reply.refused or "its log has the cause"
                self.on_answer(entry, own or f"the daemon refused a question: {cause}")
                continue
            status = "cancelled" if entry.cancelled else "late"
            for command in own:
                if command.decisions:
                    self.push(
                        entry.related("applied", command=command.command, decisions=command.decisions, status=status)
                    )
        if reply.refused:
            self._put_back(gaps_for(frame.entries))
            self.on_loss(f"the daemon refused them: {reply.refused}")

    def _advance(self) -> None:
        """Drops answered frames, and queues again the events of a withdrawn frame and of those that followed it."""
        frames = self.backlog.frames
        while frames and frames[0].settled and not frames[0].withdrawn:
            del frames[0]
        if self.empty:
            self._frame_bytes = FRAME_BYTES
        if not frames or self._unanswered():
            return
        first, *others = frames
        frames.clear()
        entries = chain.from_iterable(frame.entries for frame in others if frame.withdrawn)
        self._put_back([*self._shorten(first), *entries])

    def _shorten(self, frame: Frame) -> list[Entry]:
        if not any(entry.withdrawn for entry in frame.entries):  # the first time, the daemon may just have been away
            for entry in frame.entries:
                entry.withdrawn = True
            return frame.entries
        if len(frame.entries) > 1:
            self._frame_bytes = frame.size // 2
            return frame.entries
        [entry] = frame.entries
        if entry.awaited:
            self.on_answer(entry, BROKER_LIMIT)
        self.on_loss(BROKER_LIMIT)
        # Without its text a call still counts in the ledger, but it cannot be judged.
        bare = Entry(entry.without("text", "sizes"), lane=entry.lane)
        return gaps_for([entry]) + ([bare] if bare.size < entry.size else [])

    def _put_back(self, entries: list[Entry]) -> None:
        self.backlog.queue[:0] = entries
        self._bytes += sum(entry.size for entry in entries)
        if self._spool.is_open:
            self._spool.rewrite(self.backlog)
