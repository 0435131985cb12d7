"""dsh's `LogReader`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.harnesses.dsh.logs import entries
from sidecar.harnesses.dsh.logs.files import find_logs, read_lines
from sidecar.harnesses.dsh.logs.transcript import Transcript
from sidecar.harnesses.log_reader import Complain, LogError, LogReader, Rewind, SessionLog
from sidecar.protocol import wire


class DshLogReader(LogReader):
    """Finds and opens dsh's logs, by default those of one home."""

    file_names = "session.v4.jsonl[.zstd]"

    def __init__(self, home: Path) -> None:
        self._home = home

    def default_folder(self) -> Path:
        folder = self._home / "sessions"
        if not folder.exists():
            raise SidecarError(f"{folder}: dsh has no logs here; name their folder, or set DSH_HOME")
        return folder

    def find(self, path: Path, unreadable: Callable[[OSError], None] | None = None) -> Iterator[Path]:
        return find_logs(path, unreadable)

    @contextmanager
    def open(self, path: Path) -> Iterator[SessionLog]:
        with closing(read_lines(path)) as lines:
            yield _DshLog(path, entries.decode_header(next(lines, b"")), lines)


class _DshLog(SessionLog):
    """An open log whose first line, the header, has been read."""

    def __init__(self, path: Path, header: entries.Header, rest: Iterator[bytes]) -> None:
        self.session, self.lines = header.id, 1
        self._path, self._header, self._rest = path, header, rest

    def events(self, tools: Mapping[str, wire.ToolFields], complain: Complain) -> Iterator[wire.Event | Rewind]:
        transcript = Transcript(self._header, tools)
        seeds = bad_lines = first_bad_line = 0
        try:
            for line in self._rest:
                self.lines += 1
                try:
                    transcript.read(line)
                except entries.FAULTS:
                    if line.strip():
                        bad_lines += 1
                        first_bad_line = first_bad_line or self.lines
                if transcript.seeds != seeds:
                    seeds = transcript.seeds
                    yield Rewind()
                yield from transcript.events
                transcript.events.clear()
        except LogError as error:
            complain(self._path, f"{error}. It was replayed up to line {self.lines}.")
        transcript.close()
        yield from transcript.events
        if bad_lines:
            more = f", and {bad_lines - 1:,} more" if bad_lines > 1 else ""
            complain(self._path, f"line {first_bad_line} is torn or has an unknown shape{more}. The rest was replayed.")
        if self._header.is_seeded and not seeds:
            yield Rewind()
            complain(self._path, "it is a fork, and ends before its own events begin. It was skipped.")
