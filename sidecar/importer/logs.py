"""Fills the ledger from a harness's logs. Each step commits its turns together with how far the logs were read."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from sidecar.engine.prices import Tariff
from sidecar.harnesses.log_lines import Mark
from sidecar.harnesses.log_reader import Complain, LogReader
from sidecar.importer.lines import Progress
from sidecar.importer.log_ledger import Found, Ledger
from sidecar.importer.log_pieces import read_pieces
from sidecar.importer.logged_turns import LoggedTurn
from sidecar.importer.target import Target
from sidecar.settings.schema import Core
from sidecar.store.logs import LogFile, Logs, file_key, key_of

READING = 4
"""Raise it when the readers learn something new, so that every log is read again."""
STEP_TURNS = 200
STEP_REPLIES = 4000


class Changed(NamedTuple):
    """A log that is new, or has changed since it was imported."""

    path: Path
    found: LogFile
    """As it is now, with no mark."""
    since: Mark | None
    """Where to read on. None unless it has only grown."""

    @property
    def unread(self) -> int:
        """About how many bytes are left. A compressed log's offsets can pass its size."""
        return max(1, self.found.size - (self.since.offset if self.since else 0))


class Watcher(NamedTuple):
    """Who is told how the import goes."""

    complain: Complain
    progress: Progress


def import_logs(
    reader: LogReader, logs: Iterable[Path], harness: str, settings: Core, target: Target, watcher: Watcher
) -> Found:
    """Imports what is new in these logs of the reader's."""
    complain, progress = watcher
    # With a longer retention or other prices, the same logs have more to give.
    guess = target.estimates_unpriced
    terms = key_of(msgspec.json.encode([READING, settings.retention.record_days, settings.prices, guess]).decode())
    changed, unchanged = _changed_logs(reader, logs, Logs(target.store.db).files(target.host), terms, complain)
    ledger = Ledger(target, harness, Tariff(settings.prices, guess=guess), copies=reader.copies_replies)
    ledger.found.read, ledger.found.unchanged = len(changed), unchanged
    step, task = _Step(ledger), f"Reading {reader.title}'s logs"
    done, total = 0, sum(log.unread for log in changed)
    with closing(read_pieces(reader, [(log.path, log.since, log.unread) for log in changed])) as read:
        for log, pieces in zip(changed, read, strict=True):
            mark = log.since
            for piece in pieces:
                mark = piece.mark or mark
                for problem in piece.problems:
                    complain(log.path, problem)
                if step.add(piece.turns) and mark:
                    progress(task, done + min(log.unread, log.unread - log.found.size + mark.offset), total)
                if piece.is_last:
                    step.files.append(log.found._replace(mark=msgspec.json.encode(mark).decode() if mark else ""))
            done += log.unread
            progress(task, done, total)
    if changed:
        step.commit()
        _forget_old_replies(target)
    return ledger.found


class _Step:
    """What has been read and is not yet committed."""

    def __init__(self, ledger: Ledger) -> None:
        self.files: list[LogFile] = []
        self._ledger = ledger
        self._turns: list[LoggedTurn] = []
        self._replies = 0

    def add(self, turns: list[LoggedTurn]) -> bool:
        """Takes turns, commits them whenever a step is full, and returns whether one was."""
        committed = False
        for turn in turns:
            self._turns.append(turn)
            self._replies += turn.replies
            if len(self._turns) + len(self.files) >= STEP_TURNS or self._replies >= STEP_REPLIES:
                self.commit()
                committed = True
        return committed

    def commit(self) -> None:
        self._ledger.save(self._turns, self.files)
        self._turns, self.files, self._replies = [], [], 0


def _changed_logs(
    reader: LogReader, logs: Iterable[Path], known: Mapping[int, LogFile], terms: int, complain: Complain
) -> tuple[list[Changed], int]:
    """Returns the logs to read, in their order, and the number of the others."""
    changed, same = {}, 0
    for path in logs:
        try:
            (size, modified), key = reader.status(path), file_key(path)
            before = known.get(key)
            before = before if before and before.terms == terms else None
            if before and (before.size, before.modified) == (size, modified):
                same += 1
            elif size:
                longer = before and before.mark and before.size < size
                grown = before and longer and before.edges == _edges(reader, path, before.size)
                since = msgspec.json.decode(before.mark, type=Mark) if before and grown else None
                changed[path] = Changed(
                    path, LogFile(key, size, modified, _edges(reader, path, size), terms, ""), since
                )
        except OSError as error:
            complain(path, f"cannot be read: {error.strerror}. It was skipped.")
    return [changed[path] for path in reader.in_order(changed, complain)], same


def _edges(reader: LogReader, path: Path, size: int) -> int:
    return key_of(reader.edges(path, size).hex())


def _forget_old_replies(target: Target) -> None:
    """Deletes the ids of replies older than the retention period. Their copies in forks are skipped by date."""
    old = [] if target.dry_run else Logs(target.store.db).old_replies(target.kept_since)
    for start in range(0, len(old), STEP_REPLIES):
        with target.step():
            Logs(target.store.db).forget_replies(old[start : start + STEP_REPLIES])
