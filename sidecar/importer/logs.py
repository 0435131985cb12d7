"""Fills the ledger from a harness's logs. Each step commits its turns together with how far the logs were read."""

from contextlib import closing

import msgspec

from sidecar.engine.prices import Tariff
from sidecar.harnesses.log_lines import Mark
from sidecar.harnesses.log_reader import Complain, LogReader
from sidecar.importer.lines import Progress
from sidecar.importer.log_files import Changed, changed_logs
from sidecar.importer.log_ledger import Found, Ledger
from sidecar.importer.log_pieces import read_pieces
from sidecar.importer.logged_turns import LoggedTurn, key_of
from sidecar.importer.target import Target
from sidecar.settings import Settings
from sidecar.store.logs import LogFile, Logs

READING = 1
"""Raise it when the readers learn something new, so that every log is read again."""
STEP_TURNS = 200
STEP_REPLIES = 4000


def import_logs(
    reader: LogReader, harness: str, settings: Settings, target: Target, complain: Complain, progress: Progress
) -> Found:
    # With a longer retention or other prices, the same logs have more to give.
    terms = key_of(msgspec.json.encode([READING, settings.retention.record_days, settings.prices]))
    logs, unchanged = changed_logs(reader, Logs(target.store.db).files(target.host), terms, complain)
    ledger = Ledger(target, harness, Tariff(settings.prices), copies=reader.copies_replies)
    ledger.found.read, ledger.found.unchanged = len(logs), unchanged
    step, task = _Step(ledger), f"Reading {reader.title}'s logs"
    done, total = 0, sum(log.unread for log in logs)
    with closing(read_pieces(reader, [(log.path, log.since, log.unread) for log in logs])) as read:
        for log, pieces in zip(logs, read, strict=True):
            mark = log.since
            for piece in pieces:
                mark = piece.mark or mark
                for problem in piece.problems:
                    complain(log.path, problem)
                if step.add(piece.turns) and mark:
                    progress(task, done + min(log.unread, log.unread - log.found.size + mark.offset), total)
                if piece.is_last:
                    step.files.append(_read_to(log, mark))
            done += log.unread
            progress(task, done, total)
    if logs:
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
        """Whether that filled a step."""
        committed = False
        for turn in turns:
            self._turns.append(turn)
            self._replies += len(turn.replies)
            if len(self._turns) + len(self.files) >= STEP_TURNS or self._replies >= STEP_REPLIES:
                self.commit()
                committed = True
        return committed

    def commit(self) -> None:
        self._ledger.save(self._turns, self.files)
        self._turns, self.files, self._replies = [], [], 0


def _read_to(log: Changed, mark: Mark | None) -> LogFile:
    return log.found._replace(mark=msgspec.json.encode(mark).decode() if mark else "")


def _forget_old_replies(target: Target) -> None:
    """A copy of a reply that is too old to keep is too old itself."""
    old = [] if target.dry_run else Logs(target.store.db).old_replies(target.kept_since)
    for start in range(0, len(old), STEP_REPLIES):
        with target.step():
            Logs(target.store.db).forget_replies(old[start : start + STEP_REPLIES])
