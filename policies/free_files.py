"""Takes the files that the budget does not count out of a call: the harness's own, and a moved file's old name."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec.structs import replace

from policies.tools import Reading


def without_free_files(reading: Reading, own_patterns: Iterable[str]) -> Reading:
    """Returns the reading less those files. A command's removals stay among the targets, for git to count."""
    call, targets = reading
    own = {t.path.key for t in targets for pattern in own_patterns if fnmatchcase(t.change.path, pattern)}
    targets = tuple(target for target in targets if target.path.key not in own)
    sources = {target.change.source for target in targets if target.path in call.writes}
    moved = {
        target.path.key
        for target in targets
        if target.change.path in sources and (target.change.how == "remove" or call.kind == "write")
    }
    if not (own or moved):
        return reading
    if call.kind == "write":
        targets = tuple(target for target in targets if target.path.key not in moved)
    writes = tuple(path for path in call.writes if path.key not in own | moved)
    return Reading(replace(call, writes=writes, size=call.size if writes else 0), targets)
