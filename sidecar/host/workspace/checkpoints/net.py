"""Sums a series of changes into one for each path."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.host.workspace.checkpoints.records import Change, Entry, Record, Step, same


class Net(NamedTuple):
    change: Change
    """From before the first change to after the last."""
    kept: Entry | None
    """The last version that somebody else made between two of the changes, or else the first."""
    unsure: bool
    """A change since `kept` may be somebody else's."""

    @property
    def interrupted(self) -> bool:
        return not same(self.kept, self.change.before)


def net_changes(records: Iterable[Record]) -> dict[bytes, Net]:
    """Returns each path that the steps touched, also if it ended as it began."""
    nets: dict[bytes, Net] = {}
    latest: dict[bytes, Change] = {}
    for change in (change for step in records if isinstance(step, Step) for change in step.changes):
        if not (last := latest.get(change.path)):
            nets[change.path] = Net(change, change.before, change.unsure)
        else:
            total, kept, unsure = nets[change.path]
            # After a kill in the middle of a save, the next scan finds the same change again.
            repeated = same(change.before, last.before) and same(change.after, last.after)
            if not repeated and not same(change.before, last.after):
                kept, unsure = change.before, False
            total = replace(
                total, after=change.after, unsure=total.unsure or change.unsure, by_git=total.by_git and change.by_git
            )
            nets[change.path] = Net(total, kept, unsure or change.unsure)
        latest[change.path] = change
    return nets


def differing(nets: dict[bytes, Net]) -> list[Change]:
    return [net.change for net in nets.values() if not same(net.change.before, net.change.after)]
