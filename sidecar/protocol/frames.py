"""Turns untrusted bytes from the bus into frames and queries, within stated limits."""

import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from sidecar.protocol import wire

RESIDENT = "resident-"
"""How the instance of a bridge begins whose harnesses outlive it, and whose successor takes over their turns."""
MAX_BYTES = 4 << 20
MAX_QUERY_BYTES = 64 << 10
MAX_EVENTS = 1024
WINDOW = 32
"""The frames that a bridge may have in flight."""

M = TypeVar("M")


class _Stamp(msgspec.Struct):
    """The fields that place an event in its turn, which may be readable when the rest is not."""

    session: wire.Name
    turn: wire.Count
    at: wire.Millis
    mono: wire.Millis


_FRAME = msgspec.json.Decoder(wire.Frame)
_EVENT: msgspec.json.Decoder[wire.Event] = msgspec.json.Decoder(wire.AnyEvent)
_STAMP = msgspec.json.Decoder(_Stamp)
_QUERY = msgspec.json.Decoder(wire.Query)
_SEQ = re.compile(rb'\s*\{\s*"seq"\s*:\s*(\d{1,15})\b')
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class RefusedError(Exception):
    """A message is malformed or past a limit. The text is logged and sent back, so it quotes nothing from it."""


class Decoded(msgspec.Struct, gc=False):
    """A frame with its events decoded."""

    seq: int
    events: list[wire.Event]
    gone: bool = False
    withdrawn: bool = False
    faults: list[str] = []
    """Why events of a known type were left out."""
    sent: int = 0
    oldest: int = 0


def decode_frame(payload: bytes) -> Decoded:
    """Decodes a frame, or raises RefusedError. A malformed event becomes a gap; an unknown type is left out."""
    frame = _decode(_FRAME, payload, MAX_BYTES)
    if not (frame.seq or frame.gone):
        raise RefusedError("it has no seq")
    if len(frame.events) > MAX_EVENTS:
        raise RefusedError(f"it holds more than {MAX_EVENTS} events")
    decoded = Decoded(frame.seq, [], frame.gone, frame.withdrawn, sent=frame.sent, oldest=frame.oldest)
    for raw in frame.events:
        try:
            decoded.events.append(_EVENT.decode(raw))
        except _FAULTS as error:
            from_newer_bridge = str(error).startswith("Invalid value") and str(error).endswith("`$.type`")
            if not from_newer_bridge:
                decoded.faults.append(_cause(error))
                with suppress(*_FAULTS):
                    decoded.events.append(wire.Gap(**msgspec.structs.asdict(_STAMP.decode(raw)), lost=1))
    return decoded


def decode_query(payload: bytes) -> wire.Query:
    return _decode(_QUERY, payload, MAX_QUERY_BYTES)


def seq_of(payload: bytes) -> int:
    """The number of a frame that cannot be decoded, so that its bridge can be told to drop it. 0 if there is none."""
    match = _SEQ.match(payload[:64])
    return int(match[1]) if match else 0


def _decode(decoder: msgspec.json.Decoder[M], payload: bytes, limit: int) -> M:
    if len(payload) > limit:
        raise RefusedError(f"it is longer than {limit} bytes")
    try:
        return decoder.decode(payload)
    except _FAULTS as error:
        raise RefusedError(_cause(error)) from None


def _cause(error: Exception) -> str:
    """Why decoding failed, without the value at fault."""
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return re.sub(r"(?s)^Invalid (enum )?value .* - at ", "Invalid value - at ", str(error))[:200]
