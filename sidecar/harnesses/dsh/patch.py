"""Adds and removes the bridge's row in dsh's patch file. The parser only finds positions, so the rest stays as is."""

import re
from collections.abc import Iterator

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from sidecar.errors import SidecarError

ROW_ID = "dsh-sidecar"
ENTRY = f"{{insert: [{{id: {ROW_ID}, name: ./sidecar/index.js}}]}}"


def inserted_rows(text: str) -> list[dict[str, str]]:
    """The plain fields, such as `id` and `name`, of each row that the patch inserts."""
    return [_scalars(row) for _, rows in _insertions(_parse(text)) for row in rows.value]


def has_row(text: str) -> bool:
    return any(row.get("id") == ROW_ID for row in inserted_rows(text))


def with_row(text: str) -> str:
    """The patch with the bridge's row at its end, unless it has one."""
    if has_row(text):
        return text
    root = _parse(text)
    newline = "\r\n" if "\r\n" in text else "\n"
    if root is None:
        changed = _insert_line(text, len(text), f"- {ENTRY}", newline)
    elif not root.value:
        start, end = _span(root)
        before = text[:start] + (newline if text[_line_start(text, start) : start].strip("\ufeff ") else "")
        changed = f"{before}- {ENTRY}{text[end:]}"
    elif root.flow_style:
        end = _span(root.value[-1])[1]
        changed = f"{text[:end]}, {ENTRY}{text[end:]}"
    else:
        indent = " " * _column(text, _dash(text, root.value[0]))
        changed = _insert_line(text, _span(root)[1], f"{indent}- {ENTRY}", newline)
    if not has_row(changed):
        raise SidecarError(f"cannot find the place for a new entry; add this one yourself: - {ENTRY}")
    return changed


def without_row(text: str) -> str:
    """The patch less the bridge's row. An emptied one becomes `[]`, since dsh does not boot without a list."""
    root = _parse(text)
    for entry, rows in _insertions(root):
        for row in rows.value:
            if root and _scalars(row).get("id") == ROW_ID:
                alone = len(rows.value) == len(entry.value) == 1
                return without_row(_cut(text, root, entry) if alone else _cut(text, rows, row))
    return text


def _parse(text: str) -> SequenceNode | None:
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except (YAMLError, RecursionError) as error:
        raise SidecarError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if root is None or (isinstance(root, ScalarNode) and not root.value):
        return None
    if not isinstance(root, SequenceNode) or not all(isinstance(entry, MappingNode) for entry in root.value):
        raise SidecarError("dsh needs a list of entries here, each beginning with `- ` and holding keys")
    return root


def _insertions(root: SequenceNode | None) -> Iterator[tuple[MappingNode, SequenceNode]]:
    for entry in root.value if root else ():
        for key, rows in entry.value:
            if key.value == "insert" and isinstance(rows, SequenceNode):
                yield entry, rows


def _scalars(node: Node) -> dict[str, str]:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return {key.value: value.value for key, value in pairs if type(key) is type(value) is ScalarNode}


def _span(node: Node) -> tuple[int, int]:
    return node.start_mark.index, node.end_mark.index


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1 or int(text.startswith("\ufeff"))


def _column(text: str, index: int) -> int:
    return index - _line_start(text, index)


def _dash(text: str, item: Node) -> int:
    """The index of an item's dash: the last one before it that begins a line. A comment may hold others."""
    return [*re.finditer(r"^\ufeff? *-", text[: _span(item)[0]], re.MULTILINE)][-1].end() - 1


def _insert_line(text: str, index: int, line: str, newline: str) -> str:
    """Inserts a line. A file that ended without a newline still does, so that `without_row` restores it."""
    line = newline + line if _column(text, index) else line + newline
    return text[:index] + line + text[index:]


def _content_end(node: Node) -> int:
    """The index at which a node's last value ends. A block's own end lies past the comments that follow it."""
    while not isinstance(node, ScalarNode) and not getattr(node, "flow_style", False):
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return _span(node)[1]


def _cut(text: str, sequence: SequenceNode, item: Node) -> str:
    """The text less one item of a sequence."""
    start, end, items = _span(item)[0], _content_end(item), sequence.value
    position = items.index(item)
    if sequence.flow_style:
        if len(items) == 1:
            return f"{text[: _span(sequence)[0]]}[]{text[_span(sequence)[1] :]}"
        start, end = (_span(items[position - 1])[1], end) if position else (start, _span(items[1])[0])
        return text[:start] + text[end:]
    dash = _dash(text, item)
    if len(items) == 1:
        return f"{text[:dash]}{' ' if _column(text, dash) else ''}[]{text[end:]}"
    before, line_end = text[: _line_start(text, dash)], text.find("\n", end - 1)
    return before + text[line_end + 1 :] if line_end >= 0 else before.removesuffix("\n").removesuffix("\r")
