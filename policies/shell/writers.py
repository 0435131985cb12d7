"""Lists the programs that change files named on their command line, and finds those files among the arguments."""

import posixpath
import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from policies.shell.programs import Arguments, Syntax
from policies.shell.words import MANY, literal

IsDirectory = Callable[[str], bool]
Rule = Callable[[Arguments, IsDirectory], list[str]]

MAX_SOURCES = 1_000

_BSD_SUFFIX = re.compile(r"(?:\.\w+)?")
_MAYBE_SUFFIX = re.compile(r"[\w.~-]*+")
_PLAIN_PATH = re.compile(r"(?![sy][^\w.]|[sy]\..*\..*\.|\d++[aicsy]|[aic] |/[^/]*+/[aic])[\w./@+-]++")
_ONLY_ON_REQUEST = frozenset({"dd", "perl", "sed", "sort"})


class Change(Struct, frozen=True, gc=False):
    """What a command does to one path. One that is removed, or copied to, may be a whole folder."""

    path: str
    how: Literal["write", "remove", "copy"] = "write"
    source: str = ""
    """What is copied or moved here."""
    nests: bool = False
    """If `path` is a folder already, the copy lands inside it."""
    sure: bool = True
    """False for a word that may be a script and not a path. It is counted, but must not be kept or shown."""


def _operands(arguments: Arguments, _: IsDirectory) -> list[str]:
    return arguments.operands


def _touch(arguments: Arguments, _: IsDirectory) -> list[str]:
    return [word for word in arguments.operands if word != "-"]


def _dd(arguments: Arguments, _: IsDirectory) -> list[str]:
    return [word[3:] for word in arguments.operands if word.startswith("of=")][-1:]


def _sort(arguments: Arguments, _: IsDirectory) -> list[str]:
    return [arguments.options["o"]] if "o" in arguments.options else []


def _in_place(arguments: Arguments, _: IsDirectory) -> list[str]:
    options, files = arguments.options, arguments.operands
    if "i" not in options:
        return []
    suffix = options["i"]
    # BSD sed takes the suffix as a word of its own: `sed -i '' s/a/b/ file`.
    detached = len(files) > 1 and _BSD_SUFFIX.fullmatch(files[0]) and not (files[0] and (suffix or "e" in options))
    if detached:
        files = files[1:]
    if "e" not in options:
        files = files[1:]
    files = [file for file in files if file != "-"]
    backups = 0 < len(suffix) <= 64 and "*" not in suffix and "/" not in suffix
    return files + [file + suffix for file in files if backups]


def _perl(arguments: Arguments, is_directory: IsDirectory) -> list[str]:
    # Without a loop over its input, `perl -i` opens none of the files.
    return _in_place(arguments, is_directory) if arguments.options.keys() & {"p", "n"} else []


def _copies(arguments: Arguments, is_directory: IsDirectory) -> list[Change]:
    options, sources = arguments.options, arguments.operands
    if "t" in options:
        target = options["t"]
    elif len(sources) < 2:
        return []
    else:
        *sources, target = sources
        if "T" in options:
            return [Change(target, "copy", sources[0])]
        if len(sources) == 1 and MANY not in sources[0] and not is_directory(target):
            # `cp -r a b/` makes `b` if it is missing and `b/a` if not. Either way `b` changes.
            tree = "r" in options or sources[0].endswith("/")
            if tree or not target.endswith("/"):
                return [Change(target, "copy", sources[0], nests=posixpath.basename(sources[0].rstrip("/")) != ".")]
    if not target or len(target) > 1024:
        return []
    names = {source: posixpath.basename(source.rstrip("/")) for source in sources[:MAX_SOURCES] if MANY not in source}
    return [Change(posixpath.join(target, name), "copy", of) for of, name in names.items() if name not in ("", "..")]


def _copy(arguments: Arguments, is_directory: IsDirectory) -> list[str]:
    return [copy.path for copy in _copies(arguments, is_directory)]


def _sources(arguments: Arguments) -> list[str]:
    return arguments.operands if "t" in arguments.options else arguments.operands[:-1]


def _move(arguments: Arguments, is_directory: IsDirectory) -> list[str]:
    return _sources(arguments) + _copy(arguments, is_directory)


def _link(arguments: Arguments, is_directory: IsDirectory) -> list[str]:
    if len(arguments.operands) == 1 and "t" not in arguments.options:
        arguments = Arguments(arguments.options, [*arguments.operands, "."])
    return _copy(arguments, is_directory)


_TARGET = "t|target-directory= T|no-target-directory v|verbose"
_WRITERS: dict[str, tuple[Syntax, Rule]] = {
    "cp": (
        Syntax(
            f"{_TARGET} r|R|a|recursive|archive f|force p d L|dereference P|no-dereference H l|link s|symbolic-link "
            "n|no-clobber u|update x preserve? no-preserve= reflink? sparse= remove-destination"
        ),
        _copy,
    ),
    "dd": (Syntax(""), _dd),
    "git mv": (Syntax("f|force k v|verbose"), _move),
    "git rm": (Syntax("f|force r q|quiet ignore-unmatch"), _operands),
    "install": (Syntax(f"{_TARGET} c D p|preserve-timestamps s|strip m|mode= o|owner= g|group="), _copy),
    "ln": (Syntax(f"{_TARGET} s|symbolic f|force n|no-dereference relative|r"), _link),
    "mv": (Syntax(f"{_TARGET} f|force n|no-clobber u|update"), _move),
    "perl": (Syntax("p n a l w 0 7 i? e|E= I= M? F?", permute=False), _perl),
    "rm": (Syntax("f|force r|R|recursive d|dir v|verbose one-file-system preserve-root"), _operands),
    "sed": (
        Syntax(
            "i|in-place? e|f|expression|file= n|quiet|silent E|r|regexp-extended s|separate u|unbuffered "
            "z|null-data l|line-length= posix"
        ),
        _in_place,
    ),
    "shred": (Syntax("f|force u remove? v|verbose z|zero n|iterations= s|size="), _touch),
    "sort": (
        Syntax("o|output= b d f g h M n|numeric-sort r|reverse R V s u|unique z m k|key= t|field-separator= S= T="),
        _sort,
    ),
    "tee": (Syntax("a|append i|ignore-interrupts p output-error?"), _operands),
    "touch": (Syntax("a m c|no-create f h|no-dereference d|date= r|reference= t= time="), _touch),
    "truncate": (Syntax("c|no-create o|io-blocks r|reference= s|size="), _operands),
    "unlink": (Syntax(""), _operands),
}
_MKDIR = Syntax("p|parents v|verbose m|mode=")


def _named(name: str, words: list[str]) -> tuple[str, list[str]]:
    return (f"git {words[0]}", words[1:]) if name == "git" and words else (name, words)


def may_write(name: str, words: list[str]) -> bool:
    return _named(name, words)[0] in _WRITERS


def changes(name: str, words: list[str], is_directory: IsDirectory) -> list[Change]:
    """Returns the program's changes, with each path as it is written. `MANY` stands for paths that cannot be told."""
    name, words = _named(name, words)
    if name not in _WRITERS:
        return []
    syntax, rule = _WRITERS[name]
    unknown = [] if name in _ONLY_ON_REQUEST else [Change(MANY)]
    arguments = syntax.parse(words)
    if not arguments:
        return unknown
    # A leading `$FLAGS` may hold options, which change what the words after it mean.
    if name not in ("rm", "tee") and arguments.operands[:1] == [MANY]:
        return [Change(MANY)] if "i" in arguments.options else unknown
    if name in ("rm", "unlink", "git rm"):
        # git expands patterns itself, quoted or not.
        patterns = name == "git rm"
        return [Change(MANY if patterns and re.search(r"^:|[*?\[]", w) else w, "remove") for w in arguments.operands]
    if name in ("mv", "git mv"):
        return [Change(word, "remove") for word in _sources(arguments)] + _copies(arguments, is_directory)
    if name == "cp" and "r" in arguments.options:
        return _copies(arguments, is_directory) or unknown
    named = rule(arguments, is_directory)
    if name in ("sed", "perl"):
        return _edited(arguments, named)
    return [Change(word) for word in named] or unknown


def _edited(arguments: Arguments, words: list[str]) -> list[Change]:
    """Returns the files of `sed -i` or `perl -i`. A word that may be the script is marked as not sure."""
    first, second, *_ = [*arguments.operands[:2], "", ""]
    after_suffix = "e" not in arguments.options and len(arguments.operands) > 2 and _MAYBE_SUFFIX.fullmatch(first)
    doubtful = (second, second + arguments.options.get("i", "")) if after_suffix else ()
    return [Change(word, sure=word not in doubtful and bool(_PLAIN_PATH.fullmatch(word[:1025]))) for word in words]


def directories(words: list[str]) -> list[str]:
    """Returns the directories that `mkdir` makes."""
    arguments = _MKDIR.parse(words)
    return [word for word in arguments.operands if literal(word)] if arguments else []
