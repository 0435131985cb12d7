"""Splits a script into its simple commands and a skeleton that holds only its control structure.

tree-sitter-bash gets the skeleton and never the text. On the text it names wrong files (it ends a here-document at
an indented delimiter, splits `a\\<newline>b`, takes the 0 of `0>f` for an argument), and it recovers from errors in
quadratic time. `cd a && { rm "b c"; } 2>&1` has the skeleton `c && { c ; } `.
"""

import re
from collections.abc import Mapping

from policies.shell.simple import BLANK, GAP, Command, Outline, SimpleScanner
from policies.shell.words import LimitError, Steps, UnreadableError

MAX_STRUCTURE = 2_000

_END = r"(?=[ \t\n;&|()<>]|\Z)"
_KEYWORD = re.compile(
    rf"(?:if|then|elif|else|fi|while|until|for|select|do|done|case|esac|function|time(?: -p)?|[{{}}!]|\[\[){_END}"
)
_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|[\n;&|()]")
_PARENS = re.compile(r"[ \t]*+\([ \t]*+\)")
_IN = re.compile(rf"in{_END}")
_ESAC = re.compile(rf"esac{_END}")
_TEST_END = re.compile(rf"\]\]{_END}")
# What may come next in a compound command. The parser would take a misplaced keyword for the name of a program.
_NEXT = {"if": {"then"}, "elif": {"then"}, "then": {"elif", "else", "fi"}, "else": {"fi"}, "{": {"}"}, "(": {")"}}
_NEXT |= {keyword: {"do"} for keyword in ("while", "until", "for", "select")} | {"do": {"done"}}
_NEXT |= {keyword: {";;", ";&", ";;&", "esac"} for keyword in ("case", ";;", ";&", ";;&")}
_CONTINUATIONS = frozenset().union(*_NEXT.values())


class Scanner(SimpleScanner):
    """Scans a whole script into its simple commands and its `Outline`."""

    def __init__(self, text: str, steps: Steps, variables: Mapping[str, str] | None = None) -> None:
        super().__init__(text, steps, variables)
        self.complete = False
        """The whole text was read."""
        self.detaches = False
        """Some command is sent to the background with `&`."""
        self.outline = Outline()
        self.commands: list[Command] = []
        """Every simple command, nested or not, that was read to its end."""
        self._current = Command()
        self._structure = 0
        self._whole = 0

    def scan(self) -> None:
        """Reads the script. At a limit the skeleton keeps the whole statements before it; at a syntax error, none."""
        try:
            self._script(self.outline, nested=False)
            self.complete = True
        except LimitError:
            del self.outline.skeleton[self._whole :]
        except UnreadableError:
            del self.outline.skeleton[self._whole if self.cut else 0 :]

    def substitution(self) -> None:
        self.steps.take(20)
        self.descend()
        outer, waiting, outline = self._current, self._heredocs, Outline()
        self._heredocs = []
        self._script(outline, nested=True)
        waiting += self._heredocs
        self._current, self._heredocs = outer, waiting
        outer.inner.append(outline)
        self.depth -= 1

    def _script(self, outline: Outline, *, nested: bool) -> None:
        text, out = self.text, outline.skeleton
        opened: list[str] = []
        ended = False  # A command has just ended, so an operator may follow.
        owed = False  # An operator or keyword has just been read, so a command must follow.
        while self._skip(GAP) < len(text):
            self.steps.take(1)
            found = _OPERATOR.match(text, self.at) or _KEYWORD.match(text, self.at)
            token = found[0] if found and not (found[0] == "&" and text.startswith("&>", self.at)) else ""
            if token == "(" and text.startswith("((", self.at) and self._arithmetic(outline):
                ended, owed = True, False
                continue
            self.at += len(token)
            if token in ("\n", ";", "&"):
                if ended:
                    out += b"& " if token == "&" else b"; "
                    self.detaches |= token == "&"
                elif token != "\n":
                    raise UnreadableError
                if token == "\n" and self._heredocs:
                    self._bodies()
                ended = False
                if not (nested or opened or owed or self._heredocs):
                    self._whole = len(out)
            elif token in ("&&", "||", "|", "|&"):
                if not ended:
                    raise UnreadableError
                if token in ("|", "|&"):
                    outline.pipes.add(len(out))
                self._emit(outline, "||" if token == "||" else "&&", structure=False)
                ended, owed = False, True
            elif token in _CONTINUATIONS:
                if owed or not (opened or (nested and token == ")")):
                    raise UnreadableError
                if ended:
                    out += b"; "
                if not opened:
                    return
                ended = self._continue(outline, token, opened)
                owed = token in ("then", "elif", "else", "do")
            elif ended:
                raise UnreadableError
            elif token:
                ended = self._open(outline, token, opened)
                owed = not ended and token not in ("for", "select", "case", "time", "time -p")
            else:
                ended = self._command(outline)
                owed = not ended
        if nested or opened or owed or self.cut:
            raise UnreadableError

    def _emit(self, outline: Outline, text: str, *, structure: bool = True) -> None:
        self.steps.take(4 if structure else 2)
        self._structure += structure
        if self._structure > MAX_STRUCTURE:
            raise LimitError
        outline.skeleton += f"{text} ".encode()

    def _begin(self, outline: Outline) -> Command:
        self.steps.take(3)
        self._current = outline.commands[len(outline.skeleton)] = Command()
        return self._current

    def _open(self, outline: Outline, keyword: str, opened: list[str]) -> bool:
        """Reads what a keyword begins. True if that is a whole command."""
        if keyword in _NEXT:
            self.descend()
            opened.append(keyword)
        head = self._begin(outline)
        self._skip(GAP)
        match keyword:
            case "for" | "select":
                if not (self.text.startswith("((", self.at) and self.arithmetic()):
                    self.word()
                    self._skip(BLANK)
                    if self._take(_IN):
                        self._words(Command(), assignments=False)
                self._emit(outline, "for x in x")
                return True
            case "case":
                self.word()
                self._skip(BLANK)
                if not self._take(_IN):
                    raise UnreadableError
                self._emit(outline, "case x in")
                self._pattern(outline)
            case "function":
                head.words.append(self.word())
                self._take(_PARENS)
                self._emit(outline, "f()")
            case "[[":
                while not self._take(_TEST_END):
                    self._word_or("&|()<>")
                self._emit(outline, "c")
                self._trailer()
                return True
            case "!":
                outline.negated ^= {len(outline.skeleton)}
            case "time" | "time -p":
                pass
            case _:
                self._emit(outline, keyword)
        return False

    def _continue(self, outline: Outline, token: str, opened: list[str]) -> bool:
        """Reads a token in the middle or at the end of a compound command. True at the end."""
        if token not in _NEXT[opened.pop()]:
            raise UnreadableError
        self._emit(outline, ";;" if token[0] == ";" else token)
        if token in _NEXT:
            opened.append(token)
            if token[0] == ";":
                self._pattern(outline)
            return False
        self.depth -= 1
        self._current = outline.trailers[len(outline.skeleton) - 1] = Command()
        self._trailer()
        return True

    def _trailer(self) -> None:
        if not _KEYWORD.match(self.text, self._skip(GAP)):
            self._words(self._current, assignments=False)
        if self._current.words:
            raise UnreadableError

    def _pattern(self, outline: Outline) -> None:
        if self._heredocs:
            raise UnreadableError
        if not _ESAC.match(self.text, self._skip(BLANK)):
            while not self.text.startswith(")", self.at):
                self._word_or("(|")
            self.at += 1
            self._emit(outline, "x)")

    def _arithmetic(self, outline: Outline) -> bool:
        self._begin(outline)
        if not self.arithmetic():
            return False
        self._emit(outline, "c")
        self._trailer()
        return True

    def _command(self, outline: Outline) -> bool:
        """Reads a simple command. False if it is the head of a function instead."""
        command = self._begin(outline)
        self._words(command, assignments=True)
        if len(command.words) == 1 and self._take(_PARENS):
            self._emit(outline, "f()")
            return False
        outline.skeleton += b"c "
        command.runs = True
        self.commands.append(command)
        return True
