"""Finds what a command would delete or discard, for `[discard]`. The host then looks at those paths.

Unlike the rest of the reader, it keeps patterns such as `src/*`, and `~` and `$HOME`, since the host can expand them.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from policies.shell import writers
from policies.shell.outline import Scanner
from policies.shell.programs import Syntax, inline_script, unwrap
from policies.shell.words import Steps, literal

How = Literal["remove", "overwrite", "revert", "clean", "branch", "stash", "find"]

_PROGRAMS = frozenset({"rm", "unlink", "shred", "truncate", "mv", "cp", "dd", "git", "find"})
_GIT = Syntax("C= c= P|no-pager no-optional-locks", permute=False)
_CHECKOUT = Syntax("f|force|discard-changes q|quiet b|B|c|C= t|track d|detach ours theirs")
_RESTORE = Syntax("s|source= S|staged W|worktree q|quiet ours theirs")
_CLEAN = Syntax("f|force d x X q|quiet e|exclude=")
_BRANCH = Syntax("D d|delete f|force q|quiet")
_FIND_TESTS = {"-name": 1, "-iname": 1, "-path": 1, "-type": 1, "-maxdepth": 1, "-mindepth": 1, "-size": 1, "-mtime": 1}
_FIND_TESTS |= dict.fromkeys(("-empty", "-not", "!", "-o", "-a", "(", ")"), 0)


class Destruction(NamedTuple):
    how: How
    """`remove` and `overwrite` take paths or patterns. `revert` takes the pathspecs whose changes git discards, `clean`
    and `find` the arguments that select what they delete, and `branch` and `stash` the names that are dropped."""
    directory: str
    """Where it runs: absolute, or relative to the starting directory."""
    words: tuple[str, ...]


def destructions(command: str, variables: Mapping[str, str]) -> list[Destruction]:
    """Reads a bash command. What depends on a name that cannot be told is left out."""
    scanner = Scanner(command, Steps(), variables)
    scanner.scan()
    calls = [unwrap(simple.words) for simple in scanner.commands]
    if not (scanner.redirects or any(name in _PROGRAMS or inline_script(name, words) for name, words in calls)):
        return []

    from policies.shell.walk import follow  # tree-sitter is slow to import

    found: list[Destruction] = []
    for directory, simple in follow(scanner.outline, variables).commands:
        name, words = unwrap(simple.words)
        own = [Destruction("overwrite", ".", tuple(simple.replaced)), *_of_program(name, words)]
        for how, within, named in own:
            known = tuple(word for word in named if word and literal(word))
            if how in ("remove", "overwrite"):
                named = known if directory else tuple(word for word in known if word[0] == "/")
            elif known != named or not (directory and literal(within)):
                continue
            if named:
                found.append(Destruction(how, within if within[0] == "/" else f"{directory or '.'}/{within}", named))
    return found


def _of_program(name: str, words: list[str]) -> Iterator[Destruction]:
    if name == "git":
        if (outer := _GIT.parse(words)) and outer.operands:
            how, named = _of_git(outer.operands[0], outer.operands[1:])
            yield Destruction(how, outer.options.get("C") or ".", tuple(named))
    elif name == "find":
        yield Destruction("find", ".", _find_selection(words))
    elif name in _PROGRAMS:
        changes = writers.changes(name, words, lambda word: word.endswith("/"))
        if name in ("rm", "unlink", "shred"):
            yield Destruction("remove", ".", tuple(change.path for change in changes))
        else:
            yield Destruction("overwrite", ".", tuple(change.path for change in changes if change.how != "remove"))


def _of_git(verb: str, words: list[str]) -> tuple[How, list[str]]:
    everything = [":/"]
    if verb == "reset" and "--hard" in words:
        return "revert", everything
    if verb in ("checkout", "switch") and (parsed := _CHECKOUT.parse(words)):
        # Without `--`, a branch's name is taken for a pathspec too, and matches nothing.
        paths = words[words.index("--") + 1 :] if "--" in words else parsed.operands if verb == "checkout" else []
        return "revert", everything if "f" in parsed.options and "--" not in words else paths
    if verb == "restore" and (parsed := _RESTORE.parse(words)) and ("S" not in parsed.options or "W" in parsed.options):
        return "revert", parsed.operands
    if verb == "clean" and (parsed := _CLEAN.parse(words)) and "f" in parsed.options:
        flags = [f"-{flag}{value}" for flag, value in parsed.options.items() if flag in "dxXe"]
        return "clean", [*flags, "--", *parsed.operands]
    if verb == "branch" and (parsed := _BRANCH.parse(words)):
        return "branch", parsed.operands if "D" in parsed.options or parsed.options.keys() >= {"d", "f"} else []
    if verb == "stash" and words[:1] in (["drop"], ["clear"]):
        named = [word for word in words[1:] if not word.startswith("-")]
        return "stash", ["*"] if words[0] == "clear" else named or ["0"]
    if verb == "worktree" and words[:1] == ["remove"] and {"-f", "--force"} & set(words):
        return "remove", [word for word in words[1:] if not word.startswith("-")]
    return "remove", []


def _find_selection(words: list[str]) -> tuple[str, ...]:
    """Returns the arguments before a final `-delete`, if they are all paths and tests that change nothing."""
    if words[-1:] != ["-delete"]:
        return ()
    at = next(index for index, word in enumerate(words) if word.startswith("-") or word in _FIND_TESTS)
    while at < len(words) - 1:
        if words[at] not in _FIND_TESTS:
            return ()
        at += 1 + _FIND_TESTS[words[at]]
    return (tuple(words[:-1]) or (".",)) if at == len(words) - 1 else ()
