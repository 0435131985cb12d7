"""Lists the names under which a price list may know a model, such as without its date or its provider."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TRIMS = [
    re.compile(pattern)
    for pattern in (
        r"\[\w+\]$",  # a context size: [1m]
        r"^.*/",  # a route or a maker: accounts/fireworks/models/, anthropic/
        r"^([a-z-]+\.)+(?=[a-z])",  # Bedrock's region and maker: us.anthropic.
        r"(-v?\d+)?:\d+$|@[\w-]+$|:(nitro|floor|exacto|online|thinking|latest)$",  # a revision or a routing hint
        r"-v1$",
        r"-(20\d\d-?\d\d-?\d\d|\d\d-20\d\d|\d\d-\d\d|\d{4}|\d{6})$",  # a date
        r"(-(latest|preview|exp|instruct|it|fp8|maas))+$",
        r"[-:](beta|thinking|batch)$",  # a batch costs less, but a price that is too high still lets a cap hold
    )
]


_VERSION = re.compile(r"([a-z]?)(\d+)")


class Family(NamedTuple):
    """A model's name, split into its version and the rest."""

    name: frozenset[str]
    version: tuple[int, ...]


def family_of(model: str) -> Family:
    """Returns `{claude, opus}` and `(5, 9)` for `claude-opus-5-9`. A size, such as `70b`, is part of the name."""
    *_, shortest = spellings(model)
    words, version = set(), []
    for word in re.split(r"[-:]", plain_name(shortest)):
        if numbered := _VERSION.fullmatch(word):
            version.append(int(numbered[2]))
        words.add(numbered[1] if numbered else word)
    return Family(frozenset(words - {"", "v", "cloud"}), tuple(version))


def spellings(model: str) -> Iterator[str]:
    """Yields the names in lower case, fullest first. It never cuts off a version or size: that is another model."""
    name = model.strip().lower()
    yield name
    for trim in _TRIMS:
        if (shorter := trim.sub("", name)) and shorter != name:
            yield (name := shorter)


def plain_name(name: str) -> str:
    """Normalises a name, so that `GLM-5.1`, `glm5_1` and Fireworks' `glm-5p1` are equal."""
    return re.sub(r"[._ ]|(?<=\d)p(?=\d)|(?<=[a-z]{2})(?=\d)", "-", name.lower())
