"""Defines `Traits`: what the engine and the policies know of a harness, as plain data."""

import posixpath
import re

from msgspec import Struct

from policies.events import Phrases
from policies.tools import Tool


class Traits(Struct, frozen=True):
    """One harness's tools, the words for them, and what its bridge can do."""

    name: str = ""
    """As on the wire and in the store."""
    tools: dict[str, Tool] = {}
    """By name. `[tools.NAME]` in the settings adds to them."""
    exempt: tuple[str, ...] = ()
    """Tools that are never counted or denied, whatever `[guards] exempt` lists."""
    phrases: Phrases = Phrases()
    abilities: frozenset[str] = frozenset()
    """Assumed of a bridge that declares none: the commands that it carries out, and `step` if it asks before each
    model step."""
    defaults: dict[str, object] = {}
    """Settings whose default differs for this harness, by dotted key. A value in the settings file wins."""
    lacks: frozenset[str] = frozenset()
    """What the harness cannot do with any bridge: abilities, `terminal` if it has no interface there, and `windows`
    if it is told of no usage windows. With `interrupted_usage`, the step whose command a stop has ended
    is estimated, and with `exit_status` a headless run exits with 0 after a stop. With `earlier_clock`, the harness
    itself sends no request in a session whose last message is later than the clock.
    Only these excuse it from a test of the conformance suite."""
    home: str = ""
    """The usual name of the harness's own folder."""
    own_files: tuple[str, ...] = ()
    """Patterns for the files that the harness has its agent keep, such as plans. The budget does not count them.
    `{home}` stands for the harness's folder."""

    def own_patterns(self, moved_home: str) -> list[str]:
        """Returns `own_files` for the usual folder, and for the one that a session uses in its place."""
        moved = [re.sub(r"[*?[]", r"[\g<0>]", posixpath.normpath(moved_home))] if moved_home else []
        return [pattern.format(home=home) for pattern in self.own_files for home in (f"*/{self.home}", *moved)]
