"""Checks settings against their types, naming each bad key, its value and what is allowed. Hides secrets too.

msgspec decides what is valid. It stops at the first fault and does not say what it wanted, so tables are walked here.
"""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_origin

import msgspec
from msgspec import inspect

SHOWN_CHARS = 80
HIDDEN = "(hidden)"
SECRET_KEY = re.compile(r"(pass(w[a-z]*)?|secret|token|(api|secret|private)_?key)$", re.IGNORECASE)


def problems(value: object, kind: Any, key: str = "") -> Iterator[str]:
    """Yields a message for each way in which `value` is not a `kind`. `key` is its dotted path in the file."""
    is_struct = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    found: list[str] = []
    if isinstance(value, dict) and is_struct:
        found = list(_table_problems(value, kind, key))
    elif isinstance(value, dict) and get_origin(kind) is dict:
        found = [p for name, item in value.items() for p in problems(item, get_args(kind)[1], _join(key, name))]
    yield from found
    if found:
        return
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        if isinstance(value, dict) and is_struct:  # a rule across keys, from `__post_init__`
            yield f"{key}: {error}"
        else:
            unit = '. That is in milliseconds; it also takes a duration, such as "90s" or "6h"' * key.endswith("_ms")
            yield f"{key} = {show(value, key)} is not allowed; use {_allowed(inspect.type_info(kind))}{unit}"


def _table_problems(table: dict[str, object], kind: type[msgspec.Struct], key: str) -> Iterator[str]:
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    for name, value in table.items():
        if name in fields:
            yield from problems(value, fields[name].type, _join(key, name))
            continue
        guess = "".join(f" (did you mean {match}?)" for match in get_close_matches(name, fields, 1))
        yield (
            f"{_join(key, name)} = {show(value, _join(key, name))} is not a known key{guess}; "
            f"the keys {f'of [{key}]' if key else 'at the top level'} are {', '.join(fields)}"
        )
    for name, field in fields.items():
        if field.required and name not in table:
            yield f"{_join(key, name)} is missing; use {_allowed(inspect.type_info(field.type))}"


def _join(key: str, name: str) -> str:
    name = name if name.isascii() and name.replace("-", "_").isidentifier() else show(name)
    return f"{key}.{name}" if key else name


def is_secret(key: str, value: object) -> bool:
    name = key.rpartition(".")[2]
    if name == "urls_file":
        return "://" in str(value)
    if key == "store.url":  # it has a user's name, and is refused if it has a password
        return False
    return bool(value and (SECRET_KEY.search(key) or name == "urls")) or (key.endswith("url") and "@" in str(value))


def without_secrets(value: Any, key: str = "") -> Any:
    """Returns settings, or a part of them, with each secret hidden so that they may be printed."""
    if isinstance(value, dict):
        return {name: without_secrets(item, _join(key, name)) for name, item in value.items()}
    if is_secret(key, value):
        return HIDDEN
    return type(value)(map(without_secrets, value)) if isinstance(value, list | tuple) else value


def show(value: object, key: str = "") -> str:
    """Spells a value as it would be typed. Messages reach the log, so what may be a password is hidden."""
    if isinstance(value, dict):
        return "{...}"
    # A receiver's URL is a secret also under a misspelt key.
    foreign_url = isinstance(value, str) and "://" in value and key != "broker.url"
    if is_secret(key, value) or foreign_url or key == "store.url":
        return HIDDEN
    if isinstance(value, list):  # only one level, since YAML's can hold itself
        text = f"[{', '.join('[...]' if isinstance(item, list) else show(item) for item in value[:SHOWN_CHARS])}]"
    else:
        text = json.dumps(value, ensure_ascii=False, default=str)
    text = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text[: SHOWN_CHARS + 1])
    return text if len(text) <= SHOWN_CHARS else f"{text[:SHOWN_CHARS]}..."


def _allowed(info: inspect.Type) -> str:
    match info:
        case inspect.Metadata():
            return str((info.extra_json_schema or {}).get("description") or _allowed(info.type))
        case inspect.UnionType():
            return " or ".join(_allowed(part) for part in info.types if not isinstance(part, inspect.NoneType))
        case inspect.LiteralType():
            return "one of " + ", ".join(show(value) for value in info.values)
        case inspect.IntType() | inspect.FloatType():
            return ("a whole number" if isinstance(info, inspect.IntType) else "a number") + _range(info)
        case inspect.CollectionType():
            return f"a list in [ ], each item {_allowed(info.item_type)}"
        case inspect.StructType() | inspect.DictType():
            return "a table"
    names = {
        inspect.BoolType: "true or false",
        inspect.StrType: "text in quotes",
        inspect.DateType: "a date, 2026-10-01",
    }
    return names.get(type(info), type(info).__name__.removesuffix("Type").lower())


def _range(info: inspect.IntType | inspect.FloatType) -> str:
    bounds = ((" above", info.gt), (" from", info.ge), (" below", info.lt), (" up to", info.le))
    return "".join(
        f"{word} {bound:f}".rstrip("0").rstrip(".") for word, bound in bounds if bound is not None and bound < 2**53
    )
