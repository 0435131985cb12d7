"""Reads what a shell command does off its text, without running it. docs/policies.md says what is seen.

`words`, `simple` and `outline` split the text into simple commands. That settles most commands. Only one that may
write goes on to `walk`, which parses its structure with tree-sitter-bash.
"""

import re

from msgspec import Struct

from policies.shell.outline import Scanner
from policies.shell.programs import inline_script, unwrap
from policies.shell.words import MAX_CHARS, Steps
from policies.shell.writers import may_write

HEAD_CHARS = 80
_SKIMMED_CHARS = 65_536
_MAX_INLINE = 16

_CD = re.compile(r"""\s*+cd\s++(?:"[^"]*+"|'[^']*+'|\\.|[^\s;&|"'\\]++|[ \t]++)++&&""")
_NAME = re.compile(r"[\w.+-]{1,40}")
_SETUP = frozenset({"cd", "pushd", "export", "unset", "set", "source", "."})

_PS_STRING = re.compile(r"""@'.*?(?:\n'@|\Z)|@".*?(?:\n"@|\Z)|'[^']*+'?|"(?:[^"`]++|`.)*+"?|#[^\n]*+""", re.DOTALL)
_PS_PROGRAM = re.compile(
    r"(?:\s*+(?:cd|Set-Location)\s[^;&\n]*+(?:;|&&|\n))?+\s*+(?:& )?(?:[\w.:-]*+[\\/])*+([\w.+-]{1,40}+)(?![^\s;|])",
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


def read(command: str, *, bash: bool = True) -> Script:
    """Reads a command, and never raises. With `bash=False` it is PowerShell, in which no writes are seen."""
    start = cd.end() if (cd := _CD.match(command, 0, _SKIMMED_CHARS)) else 0
    head = " ".join(command[start:MAX_CHARS].split(None, HEAD_CHARS)[:HEAD_CHARS])[:HEAD_CHARS]
    if not bash:
        code = _PS_STRING.sub("''", command[:_SKIMMED_CHARS])
        found = _PS_PROGRAM.match(code)
        return Script(found[1] if found else "", head, bool(_PS_SLEEP.search(code)))

    scanner = Scanner(command, Steps())
    scanner.scan()
    calls = [unwrap(simple.words) for simple in scanner.commands]
    scripts = [script for call in calls if (script := inline_script(*call))]
    program = _program(scanner)
    sleeps = any(name == "sleep" for name, _ in calls) or _any_sleeps(scripts, scanner.steps)
    if not (scanner.redirects or scripts or any(may_write(*call) for call in calls)):
        return Script(program, head, sleeps)

    # Importing tree-sitter takes tens of milliseconds, which most runs of the command line would pay for nothing.
    from policies.shell.walk import files

    sizes = files(scanner.outline)
    return Script(program, head, sleeps, tuple(sizes), tuple(item for item in sizes.items() if item[1]))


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
