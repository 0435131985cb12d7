"""A harness's terminal interface, in tmux."""

import subprocess
import time
from contextlib import suppress

import pytest

from tests.support.waiting import program, until

ESCAPE_AGAIN = "again to interrupt"


class Terminal:
    """A tmux server of the test's own."""

    def __init__(self, socket_path):
        self._command = [program("tmux"), "-u", "-S", socket_path]

    def tmux(self, *arguments, check=True, **options):
        return subprocess.run(
            [*self._command, *arguments], capture_output=True, text=True, check=check, **options
        ).stdout

    def screen(self):
        return " ".join(self.tmux("capture-pane", "-p", "-J", "-S", "-200").split())

    def shows(self, *texts):
        """Whether any of the texts is in view, and not only in the lines that have scrolled away."""
        view = " ".join(self.tmux("capture-pane", "-p", "-J").split())
        return any(text in view for text in texts)

    def wait_for(self, text):
        """Backticks do not count, since some harnesses draw a message as Markdown."""
        try:
            until(lambda: text.replace("`", "") in self.screen().replace("`", ""))
        except AssertionError:
            pytest.fail(f"{text!r} is not on the screen:\n{self.screen()}")

    def type(self, text):
        echo = text.removeprefix("!")  # a harness draws the mark of its shell mode apart from the command
        shown = echo in self.screen()
        self.tmux("send-keys", "-l", text)
        self.wait_for(echo)
        if shown:  # the wait has proved nothing, and Gemini CLI takes an Enter that comes with the text for a paste
            time.sleep(1)
        self._submit(echo)

    def _submit(self, echo):
        """Presses Enter until the text leaves the input box. Gemini CLI can drop a key that comes as it draws."""

        def below_text():
            return self.tmux("capture-pane", "-p", "-J", check=False).rpartition(echo)[2].split()

        def is_taken():
            self.tmux("send-keys", "End", "Enter")  # Codex takes an Enter right after fast typing for part of a paste
            with suppress(AssertionError):
                until(lambda: below_text() != typed, timeout=15)
            return below_text() != typed

        typed = below_text()
        until(is_taken, f"{echo!r} to be sent")

    def escape_twice(self, working):
        """Interrupts a turn that shows the hint `working`. The second key may come too late, so it tries again."""

        def has_ended():
            with suppress(AssertionError):
                self.tmux("send-keys", "Escape")
                until(lambda: self.shows(ESCAPE_AGAIN), timeout=5)
                self.tmux("send-keys", "Escape")
                until(lambda: not self.shows(working, ESCAPE_AGAIN), timeout=10)
            return not self.shows(working, ESCAPE_AGAIN)

        until(lambda: self.shows(working), working)
        until(has_ended, "the interrupt")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tmux("kill-server", check=False)
