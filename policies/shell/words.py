"""Reads bash's words, quotes, expansions and here-documents, within a limit on work that needs no clock."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping

MAX_CHARS = 4 * 1024 * 1024
MAX_STEPS = 60_000
MAX_DEPTH = 32
MAX_TABBED_LINES = 100_000

# A word is its text with the quotes removed, and with one of these in place of each part that only bash can know.
ONE = "\0"
"""Unknown text that stays within its word."""
MANY = "\1"
"""Unknown text that may become any number of words."""

_PIECE = re.compile(
    r"""(?P<bare>[^ \t\n;&|()<>'"\\$`*?\[{~]++)|'(?P<single>[^']*+)'|"(?P<double>[^"\\$`]*+)"|\\(?P<escaped>.)"""
    r"""|(?P<glob>[*?\[{]++)|(?P<other>[<>]\(|['"$`~\\])""",
    re.DOTALL,
)
_IN_QUOTES = re.compile(r'[^"\\$`]++|\\[\n"\\$`]|.', re.DOTALL)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+|[0-9@*#?$!-]")
_VARIABLE = re.compile(r"\w++|\{\w++\}")
_HOME_END = re.compile(r"[/\s;&|)]|\Z")
_SPECIAL = re.compile(r"""\\.|[(){}\]'"$`]""", re.DOTALL)
_LEADING_TABS = re.compile(r"\n\t+")
_SIZE_LINE = re.compile(r"#([0-9]{1,10}) bytes %[0-9a-f]+\n")
"""What a bridge sends in place of a here-document's body."""


class UnreadableError(Exception):
    """The text is not valid bash."""


class LimitError(Exception):
    """The text is too long or too deep to read on."""


class Steps:
    """The work left for one command, shared with the scripts nested in it. A step takes roughly a microsecond."""

    def __init__(self) -> None:
        self.left = MAX_STEPS

    def take(self, count: int) -> None:
        self.left -= count
        if self.left < 0:
            raise LimitError


def literal(word: str) -> bool:
    return ONE not in word and MANY not in word


class Lexer(ABC):
    """Reads bash's words, with their quotes and expansions.

    Given `variables`, it puts in their values, takes `~` for `HOME`, and leaves patterns as they are written.
    """

    def __init__(self, text: str, steps: Steps, variables: Mapping[str, str] | None = None) -> None:
        self.variables = variables
        self.text = text[:MAX_CHARS]
        self.cut = len(text) > MAX_CHARS
        self.at = 0
        self.steps = steps
        self.depth = 0

    @abstractmethod
    def substitution(self) -> None:
        """Reads the commands after `$(`, and the closing bracket."""

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise LimitError

    def word(self) -> str:
        start = self.at
        parts: list[str] = []
        while piece := _PIECE.match(self.text, self.at):
            self.steps.take(1)
            self.at = piece.end()
            kind = piece.lastgroup or ""
            text = piece[kind]
            if kind == "glob":
                text = MANY if self.variables is None else text
            elif kind == "escaped" and text == "\n":
                text = ""
            elif text == "~" and kind == "other":
                home = self.variables.get("HOME") if self.variables and _HOME_END.match(self.text, self.at) else None
                text = (home or ONE) if not parts or parts[-1].endswith(("=", ":")) else "~"
            elif kind == "other":
                text = self._opened_by(text)
            if text:
                parts.append(text)
        if self.at == start:
            raise UnreadableError
        return "".join(parts)

    def arithmetic(self) -> bool:
        """Passes over `((...))`. Stays put if the brackets turn out to be two subshells."""
        start = self.at
        self.at += 2
        self._skip_to(")")
        if self.text.startswith(")", self.at):
            self.at += 1
            return True
        self.at = start
        return False

    def heredoc(self, delimiter: str, *, tabs: bool, quoted: bool) -> int:
        """Passes over a here-document's body and its last line. Returns the body's size in bytes."""
        text, start = self.text, self.at
        end = search = start
        while True:
            self.steps.take(2)
            hit = text.find(delimiter + "\n", search)
            if hit < 0:
                hit = max(search, len(text) - len(delimiter))
            end = max(start, text.rfind("\n", 0, hit) + 1)
            search = hit + len(delimiter) + 1
            line = text[end : search - 1]
            if (line.lstrip("\t") if tabs else line) == delimiter and (quoted or not self._continued(start, end)):
                break
            if search >= len(text):
                end = len(text)
                break
        self.at = min(search, len(text))
        body = text[start:end]
        if withheld := _SIZE_LINE.fullmatch(body):
            return int(withheld[1])
        if tabs and (lines := body.count("\n\t")) <= MAX_TABBED_LINES:
            self.steps.take(lines // 4)
            body = _LEADING_TABS.sub("\n", body.lstrip("\t"))
        return len(body.encode(errors="replace"))

    def _continued(self, start: int, line: int) -> bool:
        """Whether a backslash joins the line that begins here to the one before it."""
        before = self.text[max(start, line - 256) : max(start, line - 1)]
        return (len(before) - len(before.rstrip("\\"))) % 2 == 1

    def _opened_by(self, opener: str) -> str:
        match opener:
            case '"':
                return self._quoted()
            case "$" if self.text.startswith("'", self.at):
                self.at += 1
                text = self._escaped_until("'")
                return ONE if "\\" in text else text
            case "$" if self.text.startswith('"', self.at):
                return ""
            case "$":
                return self._known_value() or (MANY if self._expansion() else "$")
            case "`":
                self._escaped_until("`")
                return MANY
            case "<(" | ">(":
                self.substitution()
                return ONE
            case "\\":
                return ONE
        raise UnreadableError

    def _quoted(self) -> str:
        parts: list[str] = []
        while piece := _IN_QUOTES.match(self.text, self.at):
            self.steps.take(1)
            self.at = piece.end()
            text = piece[0]
            if text == '"':
                return "".join(parts)
            if text == "`":
                self._escaped_until("`")
                text = ONE
            elif text == "$" and (value := self._known_value()):
                text = value
            elif text == "$" and self._expansion():
                text = MANY if "@" in self.text[piece.end() : min(self.at, piece.end() + 64)] else ONE
            elif text[0] == "\\" and len(text) == 2:
                text = text[1].strip("\n")
            parts.append(text)
        raise UnreadableError

    def _known_value(self) -> str:
        """Passes over the name after a `$`, if it is one of `variables`, and returns its value."""
        if self.variables and (found := _VARIABLE.match(self.text, self.at)):
            value = self.variables.get(found[0].strip("{}"), "")
            self.at = found.end() if value else self.at
            return value
        return ""

    def _expansion(self) -> bool:
        """Passes over what follows a `$`. False if the `$` is only a dollar sign."""
        if name := _NAME.match(self.text, self.at):
            self.at = name.end()
            return True
        opener = self.text[self.at : self.at + 1]
        if opener not in ("(", "{", "["):
            return False
        if not (self.text.startswith("((", self.at) and self.arithmetic()):
            self.at += 1
            if opener == "(":
                self.substitution()
            else:
                self._skip_to("}" if opener == "{" else "]")
        return True

    def _skip_to(self, closer: str) -> None:
        self.descend()
        start = self.at
        while found := _SPECIAL.search(self.text, self.at):
            # Charged by length too, because `arithmetic` may go over the same text again.
            self.steps.take(1 + (found.end() - start) // 64)
            start = self.at = found.end()
            if found[0] == closer:
                self.depth -= 1
                return
            if found[0] == "(" and closer == ")":
                self._skip_to(")")
            elif found[0] == "'":
                self.at = self.text.find("'", self.at) + 1 or len(self.text)
            elif found[0] in '"$`':
                self._opened_by(found[0])
        raise UnreadableError

    def _escaped_until(self, closer: str) -> str:
        start = self.at
        while (end := self.text.find(closer, self.at)) >= 0:
            self.steps.take(1)
            run = self.text[self.at : end]
            self.at = end + 1
            if (len(run) - len(run.rstrip("\\"))) % 2 == 0:
                return self.text[start:end]
        raise UnreadableError
