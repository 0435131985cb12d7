"""Progress on standard error: a bar on a terminal, and elsewhere a line every few seconds."""

from time import monotonic
from typing import Self

from rich.progress import Progress as Bar

from sidecar.terminal import console, plain

LINE_EVERY_S = 5


class Progress:
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._bar = Bar(console=self._console, transient=True, redirect_stdout=False, refresh_per_second=4)
        self._task = self._bar.add_task("")
        self._said_at = monotonic()

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_interactive:
            self._bar.stop()

    def begin(self, work: str, total: int) -> None:
        self._bar.reset(self._task, description=work, total=total)

    def advance(self, steps: int) -> None:
        self._bar.advance(self._task, steps)
        self._tell()

    def show(self, work: str, done: int, total: int) -> None:
        """For work that keeps its own count. Other work takes the place of what was shown."""
        if work != self._bar.tasks[0].description:
            self.begin(work, total)
        self._bar.update(self._task, completed=done, total=total)
        self._tell()

    def _tell(self) -> None:
        if not self._console.is_interactive and monotonic() - self._said_at >= LINE_EVERY_S:
            self._said_at = monotonic()
            [task] = self._bar.tasks
            self.say(f"{task.description}: {task.percentage:.0f}%")

    def say(self, text: str) -> None:
        """Prints a line above the bar."""
        self._console.print(plain(text), soft_wrap=True)
