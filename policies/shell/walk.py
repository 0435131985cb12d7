"""Follows a script's control structure, to know in which directory each command runs and so which files it writes."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import tree_sitter_bash
from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from policies.shell import writers
from policies.shell.outline import Scanner
from policies.shell.programs import inline_script, unwrap
from policies.shell.simple import Command, Outline
from policies.shell.words import MAX_DEPTH, LimitError, Steps, literal
from policies.shell.writers import Change

MAX_WRITES = 1_000
MAX_PATH = 1_024
_MAX_PUSHED = 16
_MAX_SHELLS = 2
_MAX_INLINE_DEPTH = 8

_BASH = Language(tree_sitter_bash.language())
_MOVES = re.compile(r"\b(?:cd|pushd|popd)\b")
_PSEUDO = ("/dev/", "/proc/")
# Commands that nobody expects to fail: `mkdir -p a && cd a; touch b` writes `a/b`.
_EXPECTED_TO_SUCCEED = frozenset({"mkdir", "rm", "touch", "cp", "mv", "echo", "export", "set", "true", ":"})

Place = tuple[str | None, ...] | Literal["exited"]
"""The directory stack, with the current directory first. None is a directory that cannot be known."""
_UNKNOWN: Place = (None,)


class Flow(Struct, frozen=True, gc=False):
    """Where the shell is after a command, if it succeeds and if it fails."""

    ok: Place
    failed: Place
    sure: bool = False
    """It is taken to succeed, unless `||` or `if` tests it."""
    piped: int = 0
    """The bytes of a here-document that it passes on to the next command of a pipeline."""

    @property
    def after(self) -> Place:
        return self.ok if self.sure else _either(self.ok, self.failed)


class Write(Struct, frozen=True, gc=False):
    path: str
    size: int
    relative: bool
    change: Change | None = None


class Effects(Struct, frozen=True, gc=False):
    """What a script does."""

    sizes: dict[str, int]
    """Each file that it writes, with the bytes of the here-documents that go to it."""
    changes: tuple[Change, ...]
    unseen: bool
    """It also writes to paths that cannot be told."""
    end: Place
    commands: list[tuple[str | None, Command]]
    """Its simple commands, each with the directory in which it runs."""


def _either(a: Place, b: Place) -> Place:
    return a if b in (a, "exited") else b if a == "exited" else _UNKNOWN


def _resolve(place: Place, word: str) -> str | None:
    if not word or len(word) > MAX_PATH or not literal(word):
        return None
    if word[0] == "/":
        return posixpath.normpath("/" + word.lstrip("/"))
    if place[0] is None:
        return None
    path = posixpath.normpath(word if place[0] == "." else f"{place[0].rstrip('/')}/{word}")
    return path if len(path) <= MAX_PATH else None


def _move(place: tuple[str | None, ...], name: str, words: list[str]) -> Place:
    if name == "popd":
        return _UNKNOWN if words else place[1:] or _UNKNOWN
    if words[:1] in (["--"], ["-L"]):
        words = words[1:]
    if len(words) != 1 or words[0].startswith(("-", "+")) or len(place) > _MAX_PUSHED:
        return (None, *place[1:]) if name == "cd" else _UNKNOWN
    return (_resolve(place, words[0]), *(place[1:] if name == "cd" else place))


def _pipelines(chain: Node, pipes: set[int]) -> list[tuple[str, list[Node]]]:
    """Returns the stages of each pipeline in a chain, with the `&&` or `||` before it."""
    pipelines: list[tuple[str, list[Node]]] = [("", [])]
    # Not recursive, because a chain nests as deep as it is long.
    todo = [chain]
    while todo:
        node = todo.pop()
        if node.type == "list":
            todo += reversed(node.children)
        elif node.is_named:
            pipelines[-1][1].append(node)
        elif node.start_byte not in pipes:
            pipelines.append((node.type, []))
    return pipelines


def follow(outline: Outline, variables: Mapping[str, str] | None = None) -> Effects:
    walk, end = _Walk(variables), _UNKNOWN
    with suppress(LimitError):
        end = walk.script(outline, (".",))
    sizes: dict[str, int] = {}
    for write in walk.writes:
        if posixpath.basename(write.path) not in ("", ".", "..") and (write.path in sizes or len(sizes) < MAX_WRITES):
            sizes[write.path] = sizes.get(write.path, 0) + write.size
    changes = dict.fromkeys(w.change for w in walk.writes if w.change and (w.path in sizes or w.change.how != "write"))
    return Effects(sizes, tuple(changes)[: 2 * MAX_WRITES], walk.unseen, end, walk.commands)


class _Walk:
    """Follows a script through its structure, tracking the directory and collecting the writes."""

    def __init__(self, variables: Mapping[str, str] | None) -> None:
        self.commands: list[tuple[str | None, Command]] = []
        self._variables = variables
        self.writes: list[Write] = []
        self.unseen = False
        self._parser = Parser(_BASH)
        self._steps = Steps()
        self._outline = Outline()
        self._depth = 0
        self._made: set[str | None] = set()
        self._functions: set[str] = set()
        self._jumps: list[Place] = []

    def script(self, outline: Outline, place: Place) -> Place:
        self._steps.take(20)
        root = self._parser.parse(bytes(outline.skeleton)).root_node
        if not root.has_error:
            outer, self._outline = self._outline, outline
            place = self._sequence(root.children, place).after
            self._outline = outer
        return place

    def _sequence(self, nodes: list[Node], place: Place) -> Flow:
        flow = Flow(place, place)
        for node in nodes:
            if node.is_named:
                place = flow.after
                flow = self._list(node, place) if node.type == "list" else self._pipeline([node], place)
            elif node.type == "&":
                flow = Flow(place, place)
        return flow

    def _statement(self, node: Node, place: Place, piped: int = 0) -> Flow:
        if place == "exited":
            return Flow(place, place)
        kind = node.type
        if kind == "command":
            command = self._outline.commands.get(node.start_byte)
            return self._command(command, place, piped) if command else Flow(_UNKNOWN, _UNKNOWN)
        if kind == "function_definition":
            self._functions.update(self._outline.commands[node.start_byte].words)
            return Flow(place, place)
        for command in (self._outline.commands.get(node.start_byte), self._outline.trailers.get(node.end_byte)):
            if command:
                self._prepare(command, place)
        return self._compound(node, place)

    def _compound(self, node: Node, place: Place) -> Flow:
        match node.type:
            case "compound_statement":
                return self._sequence(node.children, place)
            case "subshell":
                self._sequence(node.children, place)
            case "if_statement":
                place = self._branches(node, place)
            case "case_statement":
                # `;&` falls through, so an item may begin wherever an earlier one ends.
                for item in node.named_children[1:]:
                    place = _either(place, self._sequence(item.children[1:], place).after)
            case "for_statement" | "while_statement":
                place = self._loop(node, place)
            case _:
                place = _UNKNOWN
        return Flow(place, place)

    def _pipeline(self, stages: list[Node], place: Place) -> Flow:
        if len(stages) == 1:
            flow = self._statement(stages[0], place)
        else:
            piped = 0
            for stage in stages:
                piped = self._statement(stage, place, piped).piped
            flow = Flow(place, place)
        return Flow(flow.failed, flow.ok) if stages[0].start_byte in self._outline.negated else flow

    def _list(self, node: Node, place: Place) -> Flow:
        (_, first), *links = _pipelines(node, self._outline.pipes)
        flow = self._pipeline(first, place)
        for kind, right in links:
            if kind == "&&":
                then = self._pipeline(right, flow.ok)
                failed = then.failed if flow.sure and not then.sure else _either(flow.failed, then.failed)
                flow = Flow(then.ok, failed, flow.sure and then.sure)
            else:
                then = self._pipeline(right, flow.failed)
                flow = Flow(_either(flow.ok, then.ok), then.failed)
        return flow

    def _branches(self, node: Node, place: Place) -> Place:
        clauses: list[list[Node]] = [[]]
        for child in node.children:
            if child.type in ("elif_clause", "else_clause"):
                clauses.append(child.children)
            else:
                clauses[0].append(child)
        end: Place = "exited"
        for clause in clauses:
            then = next((index for index, child in enumerate(clause) if child.type == "then"), 0)
            test = self._sequence(clause[:then], place)
            end = _either(end, self._sequence(clause[then:], test.ok).after)
            place = test.failed if then else "exited"
        return _either(end, place)

    def _loop(self, node: Node, place: Place) -> Place:
        *head, body = node.children
        mark, jumps, end = len(self.writes), len(self._jumps), _UNKNOWN
        try:
            start = self._sequence(head, place).after if node.type == "while_statement" else place
            end = _either(_either(place, start), self._sequence(body.children, start).after)
            for jump in set(self._jumps[jumps:]):
                end = _either(end, jump)
        finally:
            # A loop that ends a round elsewhere than it began writes other files in the next round.
            if end != place:
                self.unseen |= len(self.writes) > mark
                self.writes[mark:] = [write for write in self.writes[mark:] if not write.relative]
        return end

    def _prepare(self, command: Command, place: Place) -> None:
        for outline in command.inner:
            self.script(outline, place)
        for word in command.outputs:
            self._write(place, Change(word))

    def _command(self, command: Command, place: tuple[str | None, ...], piped: int) -> Flow:
        self._prepare(command, place)
        if command.words and command.words[0] in self._functions:
            return Flow(_UNKNOWN, _UNKNOWN)
        self.commands.append((place[0], command))
        name, words = unwrap(command.words)
        wrapped = len(command.words) - len(words)
        self._steps.take(4 * wrapped + len(words) // 2 + 6 * writers.may_write(name, words))
        if name in ("cd", "pushd", "popd"):
            # Behind `sudo` or `env`, `cd` is another process.
            here = command.words[0] in (name, "builtin", "command")
            return Flow(_move(place, name, words), place, sure=True) if here else Flow(place, place)
        if name == "exit":
            return Flow("exited", "exited")
        if name in ("break", "continue"):
            self._jumps.append(place)
        elif name == "eval" and any(len(word) > MAX_PATH or _MOVES.search(word) for word in words):
            return Flow(_UNKNOWN, _UNKNOWN)
        elif name == "mkdir":
            self._steps.take(2 * len(words))
            self._made.update(_resolve(place, word) for word in writers.directories(words))
            self._made.discard(None)
        elif script := inline_script(name, words):
            self._inline(script, place)
        copies = name in ("tee", "dd") or (name == "cat" and words in ([], ["-"]))
        size = (piped if command.stdin is None else command.stdin) if copies else 0
        for change in writers.changes(name, words, lambda word: self._is_directory(place, word)):
            self._write(place, change, size)
        passed = size if name != "dd" else 0
        if passed and command.stdout:
            self._write(place, Change(command.stdout), passed)
        return Flow(place, place, name in _EXPECTED_TO_SUCCEED, passed if command.stdout is None else 0)

    def _inline(self, script: str, place: Place) -> None:
        self._steps.take(20 + len(script) // 32)
        if self._depth < _MAX_SHELLS:
            scanner = Scanner(script, self._steps, self._variables)
            # Its frames come on top of those that led here, and Python's stack has to hold them all.
            scanner.depth = MAX_DEPTH - _MAX_INLINE_DEPTH
            scanner.scan()
            self._depth += 1
            self.script(scanner.outline, (place[0],))
            self._depth -= 1

    def _is_directory(self, place: Place, word: str) -> bool:
        return word.rstrip("/").rpartition("/")[2] in (".", "..") or _resolve(place, word) in self._made

    def _write(self, place: Place, change: Change, size: int = 0) -> None:
        path, source = _resolve(place, change.path), _resolve(place, change.source) or ""
        self._steps.take(2 + (len(path or "") + len(source)) // 64)
        if path is None:
            self.unseen = True
        elif not path.startswith(_PSEUDO):
            self.writes.append(Write(path, size, change.path[0] != "/", replace(change, path=path, source=source)))
