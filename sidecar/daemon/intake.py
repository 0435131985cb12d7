"""Decodes frames, runs the engine on them, commits, and then replies. A resent frame gets the same reply."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

import msgspec

from sidecar.daemon.clocks import Clocks
from sidecar.daemon.departures import Departures
from sidecar.days import now_ms
from sidecar.engine.core import Batch, Engine, Judgement
from sidecar.logs import Throttle, log
from sidecar.protocol import wire
from sidecar.protocol.frames import WINDOW, Decoded, RefusedError, decode_frame, seq_of
from sidecar.store import StoreError
from sidecar.store.keys import ENGINE, GLOBAL, bridge_key

BUSY_MS = 200
"""How long a commit waits for another writer, such as `sidecar import`."""
QUIET_S = 2.0
"""A bridge sends its frame again every second. After longer than that, none is left to show that the store is back."""

Replies = list[tuple[str, bytes]]
Frames = list[tuple[str, Decoded]]

_encode = msgspec.json.Encoder().encode


class Acknowledged(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A bridge's latest frame, and the replies that the bridge may not have yet."""

    seq: int = 0
    reply: bytes = b""
    earlier: tuple[tuple[int, bytes], ...] = ()
    withdrawn: bool = False

    def stored_reply(self, frame: Decoded) -> bytes | None:
        """Returns the stored reply to a frame that was answered before, as when a dead bridge's spool is resent."""
        if frame.seq == self.seq:
            return self.reply
        return dict(self.earlier).get(frame.seq) or (_encode(wire.Reply(frame.seq)) if frame.oldest else None)

    def then(self, frame: Decoded, reply: bytes) -> "Acknowledged":
        replies = (*self.earlier, (self.seq, self.reply)) if 0 < frame.oldest <= self.seq else ()
        unheard = tuple(entry for entry in replies[-WINDOW:] if entry[0] >= frame.oldest)
        return Acknowledged(frame.seq, reply, unheard, frame.withdrawn)


def is_early(frame: Decoded, latest: int) -> bool:
    """Returns whether an earlier frame is still on its way, and has to take effect first."""
    return 0 < frame.oldest < frame.seq and frame.seq != latest + 1


def follows_withdrawal(frame: Decoded, latest: int, withdrawn: bool) -> bool:
    """Returns whether the frame was sent before a withdrawn frame's events were requeued, and would overtake them."""
    return withdrawn and 0 < frame.oldest <= latest


class Intake:
    """Turns frames into replies, and tracks whether the store is failing."""

    def __init__(self, engine: Engine, commit: Callable[[Judgement], Awaitable[None]]) -> None:
        self.store_fault = ""
        self.refusals = self.store_failures = 0
        self.clocks, self.departures = Clocks(), Departures()
        self._retry_at = 0.0
        self._damaged = False
        self._engine, self._commit = engine, commit
        self._throttle = Throttle()

    async def start(self) -> None:
        await self._wait_for_writers(BUSY_MS)

    async def take(self, messages: list[tuple[str, bytes]]) -> Replies:
        """Applies frames in the order given, stores them in one transaction, and returns the replies."""
        replies: Replies = []
        frames: Frames = []
        for bridge, payload in messages:
            try:
                frame = decode_frame(payload)
            except RefusedError as cause:
                replies += self._refuse(bridge, seq_of(payload), str(cause))
                continue
            if frame.faults:
                self._throttle.warning("event_refused", bridge=bridge, count=len(frame.faults), cause=frame.faults[0])
            frame.gone = self.departures.is_gone(bridge, says_so=frame.gone)
            if frame.gone and any(bridge == other for other, _ in frames):  # the engine hears of departures first
                replies += await self._attempt(frames)
                frames = []
            frames.append((bridge, frame))
        return replies + await self._attempt(frames)

    async def retry_store(self) -> None:
        """Ends a fault that has passed while no frame came. Call it between batches."""
        if not self.store_fault or self._damaged or monotonic() < self._retry_at:
            return
        store = self._engine.store
        with suppress(StoreError):
            store.cache.changed.add(await store.row(GLOBAL))
            await store.write(lambda: None)
            await self._set_fault("")

    async def _attempt(self, frames: Frames) -> Replies:
        try:
            return await self._apply(frames)
        except StoreError as error:
            self.store_failures += 1
            self._retry_at = monotonic() + QUIET_S
            self._damaged |= error.damaged
            await self._set_fault(error.cause)
            return [(bridge, _encode(wire.Reply(f.seq, error=self.store_fault))) for bridge, f in frames if f.seq]
        except Exception:
            self._engine.discard()
            if len(frames) > 1:  # one frame must not take the others with it
                return [reply for one in frames for reply in await self._attempt([one])]
            [(bridge, frame)] = frames
            log.exception("frame_failed", bridge=bridge)
            return self._refuse(bridge, frame.seq, "the daemon failed on it; its log has the cause")

    async def _apply(self, frames: Frames) -> Replies:
        store = self._engine.store
        rows = {bridge: store.cache.row(bridge_key(bridge)) for bridge, _ in frames}
        await store.load()
        fresh, replies = self._sort(frames, {bridge: row.get(ENGINE, Acknowledged) for bridge, row in rows.items()})
        batches = [Batch(bridge.partition("/")[0], bridge, frame.events) for bridge, frame in fresh]
        gone = [bridge for bridge, frame in frames if frame.gone]
        if not (batches or gone):
            await store.confirm()  # a daemon that has been replaced must not answer
            return replies
        judgement = await self._engine.decide(batches, gone)
        for bridge, frame in fresh:
            verdicts = judgement.verdicts.get(bridge, ())
            asked = {event.id for event in frame.events if isinstance(event, wire.Question)}
            commands = [command for verdict in verdicts if verdict.question in asked for command in verdict.commands()]
            reply = _encode(wire.Reply(frame.seq, commands, withdrawn=frame.withdrawn))
            store.cache.put(rows[bridge], ENGINE, rows[bridge].get(ENGINE, Acknowledged).then(frame, reply))
            replies.append((bridge, reply))
        await self._commit(judgement)
        if batches and self.store_fault and not self._damaged:  # a commit that missed the damage has not mended it
            await self._set_fault("")
        return replies

    def _sort(self, frames: Frames, stored: dict[str, Acknowledged]) -> tuple[Frames, Replies]:
        """Returns the frames that are to take effect, and the replies to the others."""
        fresh: Frames = []
        replies: Replies = []
        latest: dict[str, Acknowledged | Decoded] = dict(stored)
        for bridge, frame in frames:
            last = latest[bridge]
            if frame.seq <= last.seq:
                if 0 < frame.seq <= stored[bridge].seq and (reply := stored[bridge].stored_reply(frame)):
                    replies.append((bridge, reply))
            elif is_early(frame, last.seq):
                replies.append((bridge, _encode(wire.Reply(frame.seq, early=True))))
            else:
                if follows_withdrawal(frame, last.seq, last.withdrawn):
                    frame.events, frame.withdrawn = [], True
                self.clocks.correct(bridge, frame, now_ms())
                latest[bridge] = frame
                fresh.append((bridge, frame))
        return fresh, replies

    async def _wait_for_writers(self, ms: int) -> None:
        store = self._engine.store
        await store.run(lambda: store.wait_for_writers(ms))

    async def _set_fault(self, fault: str) -> None:
        if fault == self.store_fault:
            return
        self.store_fault = fault
        # Waiting for a lock blocks the whole daemon, so it stops waiting until the store has come back.
        await self._wait_for_writers(0 if fault else BUSY_MS)
        if fault:
            log.error("store_failed", cause=fault, on_failure=self._engine.settings.bridge.on_failure)
        else:
            log.info("store_recovered")

    def _refuse(self, bridge: str, seq: int, cause: str) -> Replies:
        self.refusals += 1
        self._throttle.warning("frame_refused", bridge=bridge, seq=seq, cause=cause)
        return [(bridge, _encode(wire.Reply(seq, refused=cause)))] if seq else []
