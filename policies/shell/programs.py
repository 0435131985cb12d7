"""Reads a simple command's words: its options, and the program behind any wrappers."""

import re

from msgspec import Struct

from policies.shell.words import MANY, ONE, literal


class Arguments(Struct):
    """A program's words, sorted into options and the rest."""

    options: dict[str, str]
    operands: list[str]


class Syntax:
    """Parses a program's options, given as `name|alias ...`. A final `=` takes a value, and `?` only an attached one.

    An option that is left out makes the whole command unreadable, since the next word may be its value.
    """

    def __init__(self, options: str, *, permute: bool = True) -> None:
        self.permute = permute
        self.known: dict[str, tuple[str, str]] = {}
        for option in options.split():
            names = option.rstrip("=?").split("|")
            self.known |= dict.fromkeys(names, (names[0], option[-1]))

    def parse(self, words: list[str]) -> Arguments | None:
        options: dict[str, str] = {}
        operands: list[str] = []
        rest = iter(words)
        for word in rest:
            if word == "--":
                operands += rest
            elif word.startswith("--"):
                name, equals, value = word[2:].partition("=")
                if len(name) < 2 or name not in self.known:
                    return None
                name, takes = self.known[name]
                options[name] = next(rest, ONE) if takes == "=" and not equals else value
            elif word.startswith("-") and word != "-":
                for index, letter in enumerate(word[1:9], 2):
                    if letter not in self.known:
                        return None
                    name, takes = self.known[letter]
                    options[name] = ""
                    if takes in "=?":
                        options[name] = word[index:] or (next(rest, ONE) if takes == "=" else "")
                        break
                else:
                    if len(word) > 9:
                        return None
            else:
                operands.append(word)
                if not self.permute:
                    operands += rest
        return Arguments(options, operands)


# Options that change directory (`env -C`, `sudo -D`, `sudo -i`) or run nothing (`command -v`) are left out on purpose.
_WRAPPERS = {
    name: Syntax(options, permute=False)
    for name, options in {
        "builtin": "",
        "command": "p",
        "doas": "n u=",
        "env": "i|ignore-environment u|unset=",
        "exec": "c l a=",
        "nice": "n|adjustment= 0 1 2 3 4 5 6 7 8 9",
        "nohup": "",
        "setsid": "f|fork w|wait",
        "stdbuf": "i|input= o|output= e|error=",
        "sudo": "E preserve-env? H|set-home n|non-interactive S|stdin k u|user= g|group= p|prompt=",
        "time": "p|portability v|verbose f|format=",
        "timeout": "foreground preserve-status v|verbose k|kill-after= s|signal=",
    }.items()
}
_MAX_WRAPPERS = 8
_SHELLS = frozenset({"bash", "sh", "dash"})
_SHELL_OPTIONS = Syntax("c e u x l|login o= noprofile norc", permute=False)
# A setting, an address or a quoted sentence may have slashes too. What follows the last of them is no program's name.
_NOT_A_PROGRAM = re.compile(rf"[^=:]*+[=:]|(?![/.{ONE}])\S*+\s")


def unwrap(words: list[str]) -> tuple[str, list[str]]:
    """Returns the name and arguments of the program behind `sudo`, `env` and the like, or of an unreadable wrapper."""
    name = ""
    for _ in range(_MAX_WRAPPERS):
        if not words or MANY in words[0] or _NOT_A_PROGRAM.match(words[0]):
            return "", []
        name, words = words[0].rpartition("/")[2], words[1:]
        if name not in _WRAPPERS or not (arguments := _WRAPPERS[name].parse(words)):
            break
        operands, skip = arguments.operands, int(name == "timeout")
        while name in ("env", "sudo") and skip < len(operands) and "=" in operands[skip]:
            skip += 1
        if skip >= len(operands) or (name == "timeout" and MANY in operands[0]):
            break
        words = operands[skip:]
    return name, words


def inline_script(name: str, words: list[str]) -> str | None:
    """Returns the script of `bash -c SCRIPT`, unless it has an expansion and so could be anything."""
    arguments = _SHELL_OPTIONS.parse(words) if name in _SHELLS else None
    if arguments and "c" in arguments.options and arguments.operands and literal(arguments.operands[0]):
        return arguments.operands[0]
    return None
