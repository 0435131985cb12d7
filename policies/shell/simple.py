"""Reads one simple command: its words, assignments, redirects and here-documents."""

import re
from collections.abc import Mapping

from msgspec import Struct

from policies.shell.words import Lexer, LimitError, Steps, UnreadableError, literal

GAP = re.compile(r"[ \t]*+(?:#[^\n]*+)?")
BLANK = re.compile(r"[ \t\n]*+(?:#[^\n]*+)?")
_PLAIN = r"[A-Za-z0-9_./,:@%+=-]{1,256}+"
_TOKEN = re.compile(
    r"[ \t]*+(?:(?P<redirect>(?P<fd>[0-9]{1,9}+|\{\w{1,64}+\})?(?P<op><<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|&>>?)"
    r"|(?P<end>[\n;&|()#]|\Z)|(?P<joined>\\\n)"
    rf"|(?P<plain>{_PLAIN}(?:(?>(?: {_PLAIN}(?=[ \t\n;&|)]|\Z)){{1,64}})|(?=[ \t\n;&|)]|\Z)))|(?P<word>))"
)
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,256}+(?:\[[^\]\n]{0,256}+\])?\+?=")
_QUOTES = re.compile(r"""['"\\]""")


class Command(Struct):
    """One simple command: its words and its redirects."""

    words: list[str] = []
    """Without assignments and redirects."""
    outputs: list[str] = []
    """Files that a redirect opens for writing."""
    replaced: list[str] = []
    """Those of `outputs` that it empties first."""
    stdout: str | None = None
    """None if not redirected, and empty if redirected to something other than a file."""
    stdin: int | None = None
    """The size of the here-document. None if not redirected, and 0 if redirected from something else."""
    inner: list["Outline"] = []
    """Its command and process substitutions."""
    runs: bool = False
    """It is a simple command, read to its end."""


class Outline(Struct):
    """A script's structure, as a skeleton for the parser, and the commands that belong in it."""

    skeleton: bytearray = bytearray()
    commands: dict[int, Command] = {}
    """By their offset in the skeleton. The heads of functions, `for` and `case` are here too."""
    trailers: dict[int, Command] = {}
    """The redirects after a compound command, by the offset at which it ends."""
    pipes: set[int] = set()
    """Each `&&` that stands for a `|`. The grammar is ambiguous on `a | b | c && d`, which it misgroups, slowly."""
    negated: set[int] = set()
    """Where the pipelines after a `!` begin. The grammar allows `!` before fewer things than bash does."""


class SimpleScanner(Lexer):
    """Reads one simple command at a time."""

    def __init__(self, text: str, steps: Steps, variables: Mapping[str, str] | None = None) -> None:
        super().__init__(text, steps, variables)
        self.redirects = False
        """Some redirect opens a file for writing."""
        self._heredocs: list[tuple[Command, str, bool, bool]] = []

    def _skip(self, gap: re.Pattern[str]) -> int:
        while True:
            self.at = found.end() if (found := gap.match(self.text, self.at)) else self.at
            if self.text.startswith("\\\n", self.at):
                self.at += 2
            elif gap is GAP or not self.text.startswith("\n", self.at):
                return self.at
            self.steps.take(1)

    def _take(self, pattern: re.Pattern[str]) -> bool:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return bool(found)

    def _word_or(self, punctuation: str) -> None:
        self.steps.take(2)
        if self.text.startswith(tuple(punctuation), self.at):
            self.at += 1
        else:
            self.word()
        self._skip(BLANK)

    def _words(self, command: Command, *, assignments: bool) -> None:
        text, words = self.text, command.words
        while (token := _TOKEN.match(text, self.at)) and (kind := token.lastgroup) != "end":
            self.steps.take(1)
            start, self.at = token.start(kind or 0), token.end()
            if kind == "redirect":
                self._redirect(command, token["fd"], token["op"] or "&>")
            elif assignments and not words and _ASSIGNMENT.match(text, start):
                self.steps.take(3)
                self.at = start
                self._argument()
            elif kind == "plain":
                run = token["plain"].split()
                self.steps.take(len(run) // 2)
                words += run
            elif kind == "word":
                words.append(self._argument())

    def _argument(self) -> str:
        word = self.word()
        if self.text.startswith("=(", self.at - 1):
            self.at += 1
            self._skip(BLANK)
            while not self.text.startswith(")", self.at):
                self._word_or("")
            self.at += 1
        return word

    def _redirect(self, command: Command, fd: str | None, op: str) -> None:
        start = self._skip(GAP)
        target = self.word()
        if op in ("<<", "<<-"):
            if not literal(target) or "\n" in target or len(target) > 256:
                raise UnreadableError
            quoted = bool(_QUOTES.search(self.text, start, self.at))
            self._heredocs.append((command if fd in (None, "0") else Command(), target, op == "<<-", quoted))
        duplicate = op == ">&" and (fd not in (None, "1") or target == "-" or target.removesuffix("-").isdecimal())
        writes = op[0] != "<" and not duplicate
        if writes and target != "/dev/null":
            command.outputs.append(target)
            command.replaced += [] if op.endswith(">>") else [target]
            self.redirects = True
        if op[0] != "<" and fd in (None, "1"):
            command.stdout = target if writes else ""
        elif op[0] == "<" and fd in (None, "0"):
            command.stdin = 0

    def _bodies(self) -> None:
        for command, delimiter, tabs, quoted in self._heredocs:
            command.stdin = self.heredoc(delimiter, tabs=tabs, quoted=quoted)
        self._heredocs = []
        if self.cut and self.at == len(self.text):
            raise LimitError
