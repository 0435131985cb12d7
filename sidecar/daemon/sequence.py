"""What the daemon remembers of a bridge's frames, and which frame may take effect next."""

import msgspec

from sidecar.protocol import wire
from sidecar.protocol.frames import WINDOW, Decoded

_encode = msgspec.json.Encoder().encode


class Acknowledged(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A bridge's latest frame, and the replies that the bridge may not have yet."""

    seq: int = 0
    reply: bytes = b""
    earlier: tuple[tuple[int, bytes], ...] = ()
    withdrawn: bool = False

    def answer_to_copy(self, frame: Decoded) -> bytes | None:
        """A drainer may begin at a frame whose reply the bridge had, but did not live to note."""
        if frame.seq == self.seq:
            return self.reply
        return dict(self.earlier).get(frame.seq) or (_encode(wire.Reply(frame.seq)) if frame.oldest else None)

    def then(self, frame: Decoded, reply: bytes) -> "Acknowledged":
        replies = (*self.earlier, (self.seq, self.reply)) if 0 < frame.oldest <= self.seq else ()
        unheard = tuple(entry for entry in replies[-WINDOW:] if entry[0] >= frame.oldest)
        return Acknowledged(frame.seq, reply, unheard, frame.withdrawn)


def is_early(frame: Decoded, latest: int) -> bool:
    """A frame that is still under way comes between the latest and this one."""
    return 0 < frame.oldest < frame.seq and frame.seq != latest + 1


def follows_withdrawal(frame: Decoded, latest: int, withdrawn: bool) -> bool:
    """It was sent before its bridge had put a withdrawn frame's events back, and would overtake them."""
    return withdrawn and 0 < frame.oldest <= latest
