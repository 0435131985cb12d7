"""Makes a stored value fit today's type of state, and loses as little as it can where it does not."""

from typing import Any, get_args, get_origin

import msgspec


def version_of(kind: type) -> int:
    """A state's class may set `VERSION`, with a static `upgrade(stored, version)` for the plain data of older ones."""
    return int(getattr(kind, "VERSION", 1))


def salvage(stored: Any, kind: Any) -> Any:
    """`stored` as a `kind`, less the fields and entries that do not fit. Raises ValidationError if nothing does."""
    try:
        return msgspec.msgpack.decode(msgspec.msgpack.encode(stored), type=kind)
    except msgspec.ValidationError:
        if not isinstance(stored, dict):
            raise
        if get_origin(kind) is dict:
            kinds = dict.fromkeys(stored, get_args(kind)[1])
        elif isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            kinds = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        else:
            raise
    kept = {}
    for name in stored.keys() & kinds.keys():
        try:
            kept[name] = salvage(stored[name], kinds[name])
        except msgspec.ValidationError:
            continue
    in_order = {name: kept[name] for name in stored if name in kept}
    return msgspec.msgpack.decode(msgspec.msgpack.encode(in_order), type=kind)
