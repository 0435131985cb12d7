"""Works out what a run spent on requests that have no line of their own: searches, compactions, titles and judges.

Claude Code ends each run with a `cost-state` line. Its totals include the subagents, and carry on through resumes and
forks. The remainder is what they grew by, less the replies that the logs show.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from sidecar.harnesses.claude_code.logs.entries import Entry, decode_entry
from sidecar.harnesses.log_lines import FAULTS, LogError, open_lines, to_ms
from sidecar.protocol import wire

COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "searches")

ByModel = dict[str, dict[str, int]]
"""For each model, the fields of `wire.ModelDone` that `COUNTS` names."""


class Run(Struct, array_like=True):
    """What is known of the run that is being read."""

    totals: ByModel | None = {}
    """At its start. None in a fork's first run, which starts from the original's."""
    logged: ByModel = {}
    """The replies that this file has shown since."""
    began: int = 0


class Remainder:
    def __init__(self, subagents: Path, run: Run) -> None:
        self.replies: list[wire.ModelDone] = []
        """Those not yet added to `Run.logged`, since later lines may amend them."""
        self.ending: Entry | None = None
        """The last `cost-state` line, until `settle` is called."""
        self._folder, self._run = subagents, run

    def run(self) -> Run:
        for done in self.replies:
            _add(self._run.logged, done.model, {name: getattr(done, name) for name in COUNTS})
        self.replies.clear()
        return self._run

    def inherits(self) -> None:
        """Notes that the file has lines of another session."""
        if not self._run.totals:
            self._run.totals = None

    def settle(self, next_run: int) -> ByModel:
        """Ends the run, and returns its remainder. Subagents may write until the next run begins."""
        assert self.ending
        run, totals = self.run(), ByModel()
        for model, used in self.ending.model_usage.items():
            _add(totals, model, used.counts())
        self._run, self.ending = Run(totals, {}, next_run), None
        if run.totals is None:
            return {}
        for at, model, counts in self._subagents_replies:
            if run.began <= at < next_run:
                _add(run.logged, model, counts)
        if any(model not in totals and any(counts.values()) for model, counts in run.logged.items()):
            return {}  # the totals name it otherwise, so all of its replies would pass for a remainder
        left = {
            model: Counter(counts) - Counter(run.totals.get(model)) - Counter(run.logged.get(model))
            for model, counts in totals.items()
        }
        return {model: {name: min(n, 2**32) for name, n in counts.items()} for model, counts in left.items() if counts}

    @cached_property
    def _subagents_replies(self) -> list[tuple[int, str, dict[str, int]]]:
        found: dict[tuple[str, int], tuple[int, str, dict[str, int]]] = {}
        for entry in _replies_in(self._folder):
            if (message := entry.message) and message.usage and entry.timestamp:
                for number, request in enumerate((message.usage, *message.usage.side_requests())):
                    known = found.get((message.id, number))
                    if not known or request.output_tokens >= known[2]["output"]:
                        at = to_ms(entry.timestamp)
                        found[message.id, number] = at, request.model or message.model, request.counts()
        return list(found.values())


def _replies_in(folder: Path) -> Iterator[Entry]:
    for path in filter(Path.is_file, folder.rglob("agent-*.jsonl")):
        with suppress(LogError), open_lines(path) as lines:  # importing that file will say why
            for line in lines:
                with suppress(*FAULTS):
                    if b'"usage"' in line and (entry := decode_entry(line)).timestamp:
                        to_ms(entry.timestamp)
                        yield entry


def _add(sums: ByModel, model: str, counts: dict[str, int]) -> None:
    own = sums.setdefault(model.partition("[")[0], {})  # the totals add `[1m]` for a long context
    for name, count in counts.items():
        if count:
            own[name] = own.get(name, 0) + count
