"""Adds the sidecar's groups to the text of Codex's `hooks.json`, and takes them out. Every other byte stays.

Codex keys its trust by a group's position, so ours go last, and nobody else's ever moves.
"""

import json
import re
from typing import Any, NamedTuple

from sidecar.errors import SidecarError

MARK = "sidecar_hook"
"""In the command of each of our handlers."""
PLACEHOLDER = '{"hooks": []}'
NEW_FILE = "{\n}\n"

_GAP = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()


class _Part(NamedTuple):
    """A member of an object, or an element of an array."""

    key: str
    start: int
    value_start: int
    end: int
    value: Any


def positions(text: str) -> dict[str, tuple[int, Any]]:
    """By event: the position of our group, and the group."""
    return {
        event: (index, group)
        for event, groups in _parse(text).items()
        for index, group in enumerate(groups)
        if _is_ours(group)
    }


def with_groups(text: str, groups: dict[str, Any]) -> str:
    """`groups` has one for each event. Those that are there already keep their place."""
    _parse(text)
    if not _member(text, text.index("{"), "hooks"):
        text = _append(text, text.index("{"), '"hooks": { }', 1)
    for event, group in groups.items():
        hooks, spelled = _hooks_start(text), json.dumps(group)
        listed = _member(text, hooks, event)
        if listed is None:
            text = _append(text, hooks, f'"{event}": [{spelled}]', 2)
        elif ours := next((part for part in _parts(text, listed.value_start) if _is_ours(part.value)), None):
            text = text if ours.value == group else text[: ours.start] + spelled + text[ours.end :]
        else:
            text = _append(text, listed.value_start, spelled, 3)
    return text


def without_groups(text: str) -> str:
    """A group that others follow leaves an empty one behind, so that they stay trusted."""
    while found := positions(text):
        event, (index, _) = found.popitem()
        listed = _member(text, _hooks_start(text), event)
        assert listed
        groups = _parts(text, listed.value_start)
        ours = groups[index]
        if index < len(groups) - 1:
            text = text[: ours.start] + PLACEHOLDER + text[ours.end :]
        elif ours.start == listed.value_start + 1:  # the list is ours too
            text = _remove(text, _hooks_start(text), listed)
        else:
            text = _remove(text, listed.value_start, ours)
    hooks = _member(text, text.index("{"), "hooks")
    if hooks and text[hooks.value_start : hooks.end] == "{ }":
        text = _remove(text, text.index("{"), hooks)
    return text


def _parse(text: str) -> dict[str, list[Any]]:
    if text.startswith("\ufeff"):
        raise SidecarError("it starts with a byte order mark, which Codex cannot read; save it as plain UTF-8")
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SidecarError(f"it is not JSON ({error})") from None
    hooks = whole.get("hooks", {}) if isinstance(whole, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(groups, list) for groups in hooks.values()):
        raise SidecarError('it has to be an object whose "hooks" has a list for each event')
    return hooks


def _is_ours(group: Any) -> bool:
    handlers = group.get("hooks") if isinstance(group, dict) else None
    return isinstance(handlers, list) and len(handlers) == 1 and MARK in str(handlers[0])


def _parts(text: str, opening: int) -> list[_Part]:
    parts, at = [], _past_gap(text, opening + 1)
    while text[at] not in "]}":
        key, value_start = "", at
        if text[opening] == "{":
            key, value_start = _DECODER.raw_decode(text, at)
            value_start = _past_gap(text, value_start)
        value, end = _DECODER.raw_decode(text, value_start)
        parts.append(_Part(key, at, value_start, end, value))
        at = _past_gap(text, end)
    return parts


def _past_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _member(text: str, opening: int, key: str) -> _Part | None:
    return next((part for part in reversed(_parts(text, opening)) if part.key == key), None)


def _hooks_start(text: str) -> int:
    hooks = _member(text, text.index("{"), "hooks")
    assert hooks
    return hooks.value_start


def _append(text: str, opening: int, spelled: str, depth: int) -> str:
    parts, newline = _parts(text, opening), "\r\n" if "\r\n" in text else "\n"
    at = parts[-1].end if parts else opening + 1
    return f"{text[:at]}{',' if parts else ''}{newline}{'  ' * depth}{spelled}{text[at:]}"


def _remove(text: str, opening: int, part: _Part) -> str:
    parts = _parts(text, opening)
    index = parts.index(part)
    if index:
        return text[: parts[index - 1].end] + text[part.end :]
    return text[: part.start] + text[parts[1].start :] if parts[1:] else text[: opening + 1] + text[part.end :]
