"""Reads what a shell command does off its text, without running it. docs/policies.md says what is seen.

`words`, `simple` and `outline` split the text into simple commands. That settles most commands. Only one that may
write goes on to `walk`, which parses its structure with tree-sitter-bash.
"""

import re

from msgspec import Struct
from msgspec.structs import replace

from policies.shell.outline import Scanner
from policies.shell.programs import inline_script, unwrap
from policies.shell.readers import INERT, only_reads
from policies.shell.words import MAX_CHARS, Steps
from policies.shell.writers import Change as Change
from policies.shell.writers import may_write
from policies.units import digest

HEAD_CHARS = 80
HEAD_WORDS = 4
_SKIMMED_CHARS = 65_536
_MAX_INLINE = 16

_CD = re.compile(r"""\s*+cd\s++(?>(?:"[^"]*+"|'[^']*+'|\\.|[^\s;&|"'\\]++|[ \t]++)+)&&""")
_VALUE = r"""(?>(?:"[^"]*+"|'[^']*+'|\$\([^)]*+\)|\\.|[^\s;&])*)"""
_VARIABLES = re.compile(rf"(?>(?:\s*+(?>(?:(?:env|export|sudo)\s++)*)\w++={_VALUE}[\s;&\\]*+)*)")
_MOVES = frozenset({"cd", "pushd", "popd", "exit"})
_EVERYDAY = frozenset({"cat", "cd", "echo", "git", "ls", "mkdir", "printf", "pushd"})
_NAME = re.compile(r"[\w.+-]{1,40}")
_SETUP = frozenset({"cd", "pushd", "export", "unset", "set", "source", "."})

_PS_STRING = re.compile(r"""@'.*?(?:\n'@|\Z)|@".*?(?:\n"@|\Z)|'[^']*+'?|"(?>(?:[^"`]++|`.)*)"?|#[^\n]*+""", re.DOTALL)
_PS_PROGRAM = re.compile(
    r"(?>(?:\s*+(?:cd|Set-Location)\s[^;&\n]*+(?:;|&&|\n))?)"
    r"\s*+(?:& )?(?>(?:[\w.:-]*+[\\/])*)([\w.+-]{1,40}+)(?![^\s;|])",
    re.IGNORECASE,
)
_PS_SLEEP = re.compile(r"(?:^|[;&|{(\n])[ \t]*+(?:start-)?sleep(?![^\s(])", re.IGNORECASE)


class Script(Struct, frozen=True):
    """What can be read off a shell command's text."""

    program: str = ""
    """The name of the first real program. It is stored, so it never holds an argument."""
    head: str = ""
    """The first 80 characters, with white space collapsed and without a leading `cd DIR &&`."""
    sleeps: bool = False
    writes: tuple[str, ...] = ()
    """Files written, made or removed: normalised POSIX paths, absolute or relative to the starting directory."""
    heredocs: tuple[tuple[str, int], ...] = ()
    """Those of `writes` that here-documents go to, each once, with the bytes that go to it."""
    key: int = 0
    """Equal for two commands that set the same variables and then begin alike."""
    changes: tuple[Change, ...] = ()
    """What happens to each of `writes`."""
    unseen: bool = False
    """It also writes to paths that cannot be told."""
    ends_in: str | None = "."
    """Where it leaves a shell that keeps its directory. None if that cannot be told, and empty if the shell exits."""
    only_moves: bool = False
    """It is one `cd` or the like, so its exit status says whether the shell moved."""
    only_reads: bool = False
    """It surely changes no file."""
    detaches: bool = False
    """It leaves something running in the background, with `&`."""
    inert: bool = False
    """It does nothing but print its own words."""


def read(command: str, *, bash: bool = True, stays: bool = False) -> Script:
    """Reads a command, and never raises. With `bash=False` it is PowerShell, in which no writes are seen.

    `ends_in` is worked out only for a shell that `stays`.
    """
    start = cd.end() if (cd := _CD.match(command, 0, _SKIMMED_CHARS)) else 0
    head = " ".join(command[start:MAX_CHARS].split(None, HEAD_CHARS)[:HEAD_CHARS])[:HEAD_CHARS]
    key = _key(command[start : start + _SKIMMED_CHARS])
    if not bash:
        code = _PS_STRING.sub("''", command[:_SKIMMED_CHARS])
        found = _PS_PROGRAM.match(code)
        return Script(found[1] if found else "", head, bool(_PS_SLEEP.search(code)), key=key)

    scanner = Scanner(command, Steps())
    scanner.scan()
    calls = [unwrap(simple.words) for simple in scanner.commands]
    scripts = [inline for call in calls if (inline := inline_script(*call))]
    sleeps = any(name == "sleep" for name, _ in calls) or _any_sleeps(scripts, scanner.steps)
    waits = ("wait", []) in calls
    script = Script(_program(scanner), head, sleeps, key=key, detaches=scanner.detaches and not waits)
    # A command in backticks or a here-document is not scanned, and `./cat` may be any program.
    if scanner.complete and not (scanner.redirects or "`" in command or "<<" in command):
        named = [(simple.words[0], call) for simple, call in zip(scanner.commands, calls, strict=True) if simple.words]
        script = replace(script, only_reads=all("/" not in word and only_reads(*call) for word, call in named))
        script = replace(script, inert=script.only_reads and all(name in INERT for _, (name, _) in named))
    moves = stays and any(name in _MOVES for name, _ in calls)
    if not (moves or scanner.redirects or scripts or any(may_write(*call) for call in calls)):
        return script

    # Importing tree-sitter takes tens of milliseconds, which most runs of the command line would pay for nothing.
    from policies.shell.walk import follow

    effects = follow(scanner.outline)
    return replace(
        script,
        writes=tuple(effects.sizes),
        heredocs=tuple(item for item in effects.sizes.items() if item[1]),
        changes=effects.changes,
        unseen=effects.unseen,
        ends_in="." if not moves else "" if effects.end == "exited" else effects.end[0],
        only_moves=moves and len(calls) == 1,
    )


def read_typed(text: str) -> Script:
    """Reads what is typed into a terminal, which may as well be a password or a line for another program."""
    script = replace(read(text, stays=True), only_reads=False, inert=False)
    if script.program in _EVERYDAY or may_write(script.program, []):
        return script
    doubted = tuple(replace(change, sure=False) if change.how == "write" else change for change in script.changes)
    return replace(script, program="", changes=doubted)


def _key(command: str) -> int:
    """Returns a digest of a command's variables and first words. Long variables or paths cannot hide the words."""
    end = variables.end() if (variables := _VARIABLES.match(command)) else 0
    words = command[end:].split(None, HEAD_CHARS)[:HEAD_CHARS]
    head = max(" ".join(words)[:HEAD_CHARS], " ".join(words[:HEAD_WORDS]), key=len)
    return digest(" ".join([*command[:end].split(), head]))


def _program(scanner: Scanner) -> str:
    setup = ""
    for simple in scanner.outline.commands.values():
        if simple.words and simple.runs:
            name = unwrap(simple.words)[0]
            if name not in _SETUP:
                return name if _NAME.fullmatch(name) else ""
            setup = setup or name
    return setup


def _any_sleeps(scripts: list[str], steps: Steps) -> bool:
    for script in scripts[:_MAX_INLINE]:
        if "sleep" in script:
            scanner = Scanner(script, steps)
            scanner.scan()
            if any(unwrap(simple.words)[0] == "sleep" for simple in scanner.commands):
                return True
    return False
