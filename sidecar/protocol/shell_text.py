"""Rewrites a shell command so that the daemon reads the same writes from it, and what is private is left out.

`without_content` gives the form for the bus, and `for_disk` the form for a file. The first names what it takes out. The
second names what it keeps, so a command that is misread loses text and leaks none.

It is installed beside the command hook, and needs only the standard library. host/clients/js/shell_text.js is its twin.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

MAX_TOKENS = 50_000
MAX_DEPTH = 32

PATH_TAKERS = {"cd", "cp", "dd", "install", "ln", "mkdir", "mv", "popd", "pushd", "rm", "shred", "sort", "tee", "touch"}
PATH_TAKERS |= {"truncate", "unlink"}
EDITORS = {"perl", "sed"}
WRAPPERS = {"builtin": "", "command": "", "doas": "u", "env": "u", "exec": "a", "nice": "n", "nohup": "", "setsid": ""}
WRAPPERS |= {"stdbuf": "ioe", "sudo": "ugp", "time": "f", "timeout": "ks"}
"""Programs that run another, each with its options that take a value."""
_SHELLS = {"bash", "dash", "sh", "zsh"}
_KEYWORDS = {"!", "do", "done", "elif", "else", "esac", "fi", "function", "if", "then", "until", "while", "{", "}"}
_HEADS = {"case", "for", "select"}
_NAMED = {":", "break", "cat", "continue", "echo", "exit", "export", "git", "ls", "printf", "set", "sleep", "true"}
_KNOWN = PATH_TAKERS | EDITORS | _SHELLS | _HEADS | _NAMED

_ARITHMETIC = r"\(\((?:[^()]|\([^()]{0,256}\)){0,256}\)\)"
_TOKEN = re.compile(
    rf"(?P<gap>[ \t]+|\\\n)|(?P<comment>#[^\n]*)|(?P<arithmetic>{_ARITHMETIC})"
    r"|(?P<redirect>(?:[0-9]{1,9}|\{\w{1,64}\})?(?P<op><<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\()|&>>?)(?:[ \t]|\\\n)*)"
    r"|(?P<operator>;;&|;;|;&|&&|\|\||\|&|[\n;&|()])",
    re.ASCII,
)
_EXPANSION = (
    rf"(?P<unknown>\${_ARITHMETIC}|\$\{{[^}}]*\}}?|`[^`\\]*(?:\\.[^`\\]*)*`?|\$[A-Za-z_]\w*|\$[0-9@*#?$!-])"
    r"|(?P<script>\$\()"
)
_PIECE = re.compile(
    rf"{_EXPANSION}|(?P<process>[<>]\()|\$'(?P<ansi>[^'\\]*(?:\\.[^'\\]*)*)'?|'(?P<single>[^']*)'?|(?P<quote>\")"
    r"""|\\(?P<escaped>.?)|(?P<bare>[^ \t\n;&|()<>'"\\$`]+|\$)""",
    re.DOTALL | re.ASCII,
)
_QUOTED_PIECE = re.compile(
    rf'{_EXPANSION}|(?P<quote>")|\\(?P<escaped>[\n"\\$`])|(?P<bare>[^"\\$`]+|.)', re.DOTALL | re.ASCII
)
_MAY_HOLD_CONTENT = re.compile(r"<<|\n|echo|printf|sed|perl|python|node|ruby")
_GROUP_OUTPUT = re.compile(r"(?:[})]|done|fi|esac)[ \t]*(?:>|\|(?!\|))")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(?:\[[^\]\n]{0,256}\])?\+?=", re.ASCII)
_VARIABLE = re.compile(r"\$\w+", re.ASCII)
_OPTION = re.compile(r"-[A-Za-z0-9]{1,2}\Z|--[a-z-]{0,24}(?:=|\Z)")
_SHELL_OPTION = re.compile(r"-[a-z]{1,6}|--[a-z]{1,12}")
_INTERPRETER = re.compile(r"(?:python|node|ruby)[0-9.]*")
_EDITOR_OPTION = re.compile(r"-[nrEsuzpalw07]*(?:[ef]|i(?:[A-Za-z~]|\.\w{1,8})?)?|--[a-z-]+(?:=\.\w{1,8})?", re.ASCII)
_SCRIPT_OPTION = {
    "sed": re.compile(r"-[nrEsuz]*[ef]|--expression=?|--file=?"),
    "perl": re.compile(r"-[pnalw07]*[eE]"),
}
_IN_PLACE = re.compile(r"-[nrEsuzpalw07]*i|--in-place")
_SUFFIX = re.compile(r"(?:\.\w{1,8})?", re.ASCII)
_MAYBE_SUFFIX = re.compile(r"[\w.~-]*", re.ASCII)
_PLAIN_PATH = re.compile(r"(?![sy][^\w.]|[sy]\.[^.]*\.[^.]*\.|\d+[aicsy]|/[^/]*/[aic])[\w./@+-]+", re.ASCII)
_SIZE_LINE = re.compile(r"#(\d{1,10}) bytes %[0-9a-f]+\n")
_POWERSHELL_STRING = re.compile(r"""@'.*?(?:\n'@|\Z)|@".*?(?:\n"@|\Z)|'[^']*'?|"[^"`]*(?:`.[^"`]*)*"?""", re.DOTALL)


def without_content(command: str, syntax: str, digest: Callable[[str], int]) -> str:
    """Returns the command with a digest in place of each here-document, inline script and text that goes to a file."""

    def mark(text: str) -> str:
        return f"%{digest(text) % 2**32:x}"

    if syntax == "other":
        return _POWERSHELL_STRING.sub(lambda found: f"'{mark(found[0])}'" if "\n" in found[0] else found[0], command)
    return _Rewriter(command, mark, saving=False).rewrite() if _MAY_HOLD_CONTENT.search(command) else command


def for_disk(call: dict[str, Any]) -> dict[str, Any]:
    """Returns an event or a note as it may be saved. Of a command it keeps the structure, and the paths of its writes.

    A call that does not say which of its arguments are commands keeps no text.
    """
    saved = {name: value for name, value in call.items() if name not in ("text", "found", "salt")}
    if call.get("shell") is None or "text" not in call:
        return saved
    numbers: dict[str, int] = {}

    def mark(text: str) -> str:
        return f"%{call['digest']:x}{numbers.setdefault(text, len(numbers)):x}"

    text = dict(call["text"])
    for name, syntax in call["shell"].items():
        if isinstance(command := text.get(name), str):
            rewriter = _Rewriter(command, mark, saving=True, typed=syntax == "typed")
            text[name] = "_" if syntax == "other" else rewriter.rewrite()
    return saved | {"text": text, "shell": {}}


class _LimitError(Exception):
    """The command is too long or too deep to read on."""


class _Word:
    def __init__(self) -> None:
        self.raw = ""
        """As it is written, but for its substitutions and, in a file, its expansions."""
        self.value = ""
        """Its literal parts, with the quotes removed."""
        self.inner = ""
        """Its command substitutions, which stay when the rest goes."""
        self.literal = True
        self.shown = ""

    @property
    def name(self) -> str:
        return self.value.rpartition("/")[2] if self.literal else ""

    def __str__(self) -> str:
        return self.shown


class _Rewriter:
    """Splits a script into words and operators, and decides what stands for each word."""

    def __init__(self, text: str, mark: Callable[[str], str], *, saving: bool, typed: bool = False) -> None:
        self.text, self.mark, self.saving, self.typed = text, mark, saving, typed
        self.at = self.tokens = self.depth = self.whole = 0
        self.heredocs: list[tuple[_Word, bool]] = []
        self.group_has_output = bool(_GROUP_OUTPUT.search(text))

    def rewrite(self) -> str:
        """Past a limit, it returns the statements before it."""
        out: list[str | _Word] = []
        try:
            self._script(out, nested=False)
        except _LimitError:
            del out[self.whole :]
        return "".join(map(str, out))

    def _count(self) -> None:
        self.tokens += 1
        if self.tokens > MAX_TOKENS or self.depth > MAX_DEPTH:
            raise _LimitError

    def _script(self, out: list[str | _Word], *, nested: bool) -> None:
        words: list[_Word] = []
        outputs: list[_Word] = []
        brackets, testing = 0, False
        while self.at < len(self.text):
            self._count()
            if not (token := _TOKEN.match(self.text, self.at)):
                out.append(word := self._word())
                if word.raw in ("[[", "]]"):
                    testing = word.raw == "[["
                    self._keep(word)
                elif not testing:
                    words.append(word)
                continue
            self.at, kind = token.end(), token.lastgroup
            if kind == "operator":
                self._command(words, outputs, piped=token[0] in ("|", "|&"))
                words, outputs = [], []
                brackets += (token[0] == "(") - (token[0] == ")")
                if nested and brackets < 0:
                    return
            out.append("" if kind == "comment" else "((_))" if kind == "arithmetic" and self.saving else token[0])
            if kind == "redirect":
                out.append(target := self._word())
                if not testing and self._redirect(token["op"], target):
                    outputs.append(target)
            elif token[0] == "\n":
                out += [self._body(*heredoc) for heredoc in self.heredocs]
                self.heredocs = []
            if token[0] in ("\n", ";") and not (nested or brackets or self.heredocs):
                self.whole = len(out)
        self._command(words, outputs, piped=False)

    def _word(self) -> _Word:
        word, quoted = _Word(), False
        raw: list[str] = []
        value: list[str] = []
        while piece := (_QUOTED_PIECE if quoted else _PIECE).match(self.text, self.at):
            self._count()
            self.at, kind, text = piece.end(), piece.lastgroup or "", piece[0]
            if kind == "quote":
                quoted = not quoted
            elif kind in ("script", "process"):
                script = self._substitution()
                word.inner, word.literal, text = f'{word.inner}"$( {script})"', False, f"{text}{script})"
            elif kind == "unknown":
                word.literal, text = False, "${_}" if self.saving else text
            elif kind == "ansi" and "\\" in text:
                word.literal, text = False, '"$_"' if self.saving else text
                value.append(piece[kind].replace("\\n", "\n"))
            elif text != "\\\n":
                value.append(piece[kind])
            raw.append(text)
        word.raw = word.shown = "".join(raw)
        word.value = "".join(value)
        if self.saving and word.raw:
            word.shown = f"_{word.inner}"
        elif "\n" in word.value:
            self._hide(word)
        return word

    def _substitution(self) -> str:
        out: list[str | _Word] = []
        self.depth += 1
        self._script(out, nested=True)
        self.depth -= 1
        return "".join(map(str, out))

    def _keep(self, word: _Word, text: str | None = None) -> None:
        """Lets a word, or that text in its place, into a file."""
        if self.saving:
            word.shown = word.raw if text is None else text

    def _hide(self, word: _Word) -> None:
        """Keeps a word off the bus."""
        if not (self.saving or _VARIABLE.fullmatch(word.raw)):
            word.shown = self.mark(word.raw) + word.inner

    def _redirect(self, op: str, target: _Word) -> bool:
        """Handles a redirect's target, and says whether it is an output."""
        if op in ("<<", "<<-"):
            if len(target.value) > 256:
                raise _LimitError
            self.heredocs.append((target, op == "<<-"))
            self._keep(target, "EOF")
        elif op == "<<<":
            self._hide(target)
        return op[0] != "<"

    def _body(self, delimiter: _Word, tabs: bool) -> str:
        """Passes over a here-document, and returns a line with its size and digest, and its last line."""
        joined = r"(?<![^\\]\\\n)" if delimiter.raw == delimiter.value else ""
        indent = r"\t*" if tabs else ""
        last = re.compile(rf"(?<=\n){joined}{indent}{re.escape(delimiter.value)}(?:\n|\Z)").search(self.text, self.at)
        end, after = last.span() if last else (len(self.text), len(self.text))
        body, self.at = self.text[self.at : end], after
        if self.saving and (line := _SIZE_LINE.fullmatch(body)):
            size = int(line[1])
        else:
            size = len((re.sub(r"(?m)^\t+", "", body) if tabs else body).encode(errors="replace"))
        return f"#{size} bytes {self.mark(body)}\n{'EOF' if self.saving else delimiter.value}\n"

    def _command(self, words: list[_Word], outputs: list[_Word], *, piped: bool) -> None:
        program, *arguments = self._after_prefixes(words) or [_Word()]
        name = program.name
        self._keep(program, name if name in _KNOWN else self.mark(program.raw) + program.inner)
        for target in outputs:  # what is typed into an unknown program may be a password with a `>` in it
            target.shown = self.mark(target.raw) if self.typed and name not in _KNOWN else target.raw
        if name in PATH_TAKERS or (name == "git" and arguments and arguments[0].value in ("mv", "rm")):
            for word in arguments:
                word.shown = word.raw
        elif name in EDITORS:
            self._editor(name, arguments)
        elif name in _SHELLS:
            self._shell(arguments)
        elif name in ("echo", "printf"):
            to_file = any(target.value not in ("1", "2", "/dev/null") for target in outputs)
            if arguments and not self.saving and (piped or to_file or self.group_has_output):
                whole = self.mark(" ".join(word.raw for word in arguments))
                for index, word in enumerate(arguments):
                    word.shown = ("" if index else whole) + word.inner
        else:
            self._other(name, [program, *arguments])

    def _after_prefixes(self, words: list[_Word]) -> list[_Word]:
        """Handles keywords, assignments and wrappers. Returns the program that follows them, and its arguments."""
        wrapper, is_value = "", False
        for index, word in enumerate(words):
            if is_value:
                is_value = False
            elif index and words[index - 1].raw == "function":
                self._keep(word, self.mark(word.raw))
            elif word.raw in _KEYWORDS:
                self._keep(word)
            elif assignment := _ASSIGNMENT.match(word.raw):
                self._keep(word, f"_={word.inner}")
                if "\n" in word.value and not self.saving:
                    word.shown = assignment[0] + word.shown
            elif word.name in WRAPPERS:
                self._keep(word, wrapper := word.name)
            elif wrapper and (option := _OPTION.match(word.value)):
                self._keep(word, option[0].replace("=", "=_"))
                is_value = len(word.value) == len("-u") and word.value[1] in WRAPPERS[wrapper]
            elif wrapper == "timeout":
                wrapper = ""  # this is its duration
            else:
                return words[index:]
        return []

    def _other(self, name: str, words: list[_Word]) -> None:
        interpreted = False
        for index, word in enumerate(words[1:]):
            before = words[index]
            interpreted |= bool(_INTERPRETER.fullmatch(before.name))
            if (name in _HEADS and word.raw in ("in", "do")) or (name == "cat" and word.raw == "-"):
                self._keep(word)
            elif interpreted and before.value in ("-c", "-e", "-p", "--eval"):
                self._hide(word)

    def _shell(self, arguments: list[_Word]) -> None:
        """Rewrites the script of `bash -c`."""
        inline = is_value = False
        for word in arguments:
            if _SHELL_OPTION.fullmatch(word.value):
                self._keep(word)
                inline |= word.value[1] != "-" and "c" in word.value
                is_value = word.value.endswith("o")
            elif is_value:
                is_value = False
            else:
                if inline and word.literal:
                    inner = _Rewriter(word.value, self.mark, saving=self.saving)
                    inner.tokens, inner.depth = self.tokens, self.depth + 1
                    script, self.tokens = inner.rewrite(), inner.tokens
                    word.shown = word.raw if script == word.value else "'" + script.replace("'", "'\\''") + "'"
                return

    def _editor(self, name: str, arguments: list[_Word]) -> None:
        """Takes out the scripts of `sed` or `perl`, and keeps the files that they edit in place."""
        gives_script = _SCRIPT_OPTION[name]
        in_place = any(_IN_PLACE.match(word.value) for word in arguments)
        script_due = not any(gives_script.match(word.value) for word in arguments)
        is_script = doubted = False
        for index, word in enumerate(arguments):
            if is_script:
                self._hide(word)
                is_script = False
            elif _EDITOR_OPTION.fullmatch(word.value):
                self._keep(word, word.value + word.inner)
                is_script = bool(gives_script.fullmatch(word.value))
            elif attached := gives_script.match(word.value):
                word.shown = attached[0] + self.mark(word.raw) + word.inner
            elif word.value.startswith("-"):
                self._keep(word, word.inner)
            elif not in_place:
                continue
            elif _VARIABLE.fullmatch(word.raw) or word.raw == "${_}":
                self._keep(word)
                script_due = False
            elif word.literal and _SUFFIX.fullmatch(word.value):
                self._keep(word)
            elif script_due:
                # After what may be BSD's backup suffix comes what may be the script.
                doubted = bool(_MAYBE_SUFFIX.fullmatch(word.value)) and index + 2 < len(arguments)
                script_due = False
                if not doubted:
                    self._hide(word)
                    self._keep(word, f"%{word.inner}")
            else:
                is_path = bool(_PLAIN_PATH.fullmatch(word.value)) and not doubted
                self._keep(word, "${_}" + word.inner if not word.literal else None if is_path else self._unsure(word))
                doubted = False

    def _unsure(self, word: _Word) -> str:
        """Returns a name that counts as one file, unless the word is a pattern or an absolute path."""
        return "${_}" if re.search(r"^[/~]|[*?\[{]", word.raw) else self.mark(word.raw)
