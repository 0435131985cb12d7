"""Lists the programs that only read. A command made of them alone needs no checkpoint."""

import re

from policies.shell.words import ONE

_READERS = frozenset(
    """: basename cat cd cmp column cut date df diff dirname du echo egrep exit false fgrep grep head id jq ls md5sum
    nl od popd printenv printf ps pushd pwd readlink realpath sha1sum sha256sum sleep stat tac tail test tr true type
    uname wc which whoami""".split()  # noqa: SIM905
)
INERT = frozenset({":", "echo", "printf", "true"})
"""They print their own arguments, or nothing."""
_GIT_READERS = frozenset({"blame", "describe", "diff", "log", "ls-files", "rev-parse", "shortlog", "show", "status"})
_WRITING_OPTIONS = {
    "find": re.compile(r"-(delete|exec|ok|fprint|fls)"),
    "git": re.compile(r"--output|--ext-diff"),
    "rg": re.compile(r"--pre"),
    "sort": re.compile(r"-\w*o|--o|--compress"),
}
_PRINTS_LINES = re.compile(r"[\d,$]+p")


def only_reads(name: str, words: list[str]) -> bool:
    """Whether a program, with these arguments, surely changes no file."""
    if name == "sed":
        script, files = words[1:2], words[2:]
        plain = not any(word.startswith(("-", ONE)) for word in files)
        return words[:1] == ["-n"] and plain and any(map(_PRINTS_LINES.fullmatch, script))
    if name == "git" and not (words and words[0] in _GIT_READERS):
        return False
    if writing := _WRITING_OPTIONS.get(name):
        return not any(writing.match(word) or word.startswith(ONE) for word in words)
    return name in _READERS
