"""The source's regular expressions match alike on every Python that the project supports."""

import re

from tests.support.dsh import ROOT

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[0-9,]+\}+)\+")


def test_no_group_has_a_possessive_quantifier():
    """Before Python 3.11.5, as in Debian 12, `(?:x)*+` keeps part of a failed round. `(?>(?:x)*)` is right on all."""
    sources = [path for package in ("sidecar", "policies") for path in (ROOT / package).rglob("*.py")]

    assert sources and not [path for path in sources if POSSESSIVE_GROUP.search(path.read_text())]
