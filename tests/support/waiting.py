import shutil
import socket
import time

import psutil
import pytest

from sidecar.demo.ports import free_port as free_port


def until(condition, what="", timeout=90, process=None, log=None):
    """Polls until the condition gives something true, and returns that.

    If the `process` that is to bring it about exits first, this fails at once, with the text of its `log` file.
    """
    deadline = time.monotonic() + timeout
    while True:
        status = process.poll() if process else None  # read first: a process may do its work and then exit
        if value := condition():
            return value
        assert status is None, f"exit status {status} while waiting for {what}\n{log.read_text() if log else ''}"
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.01)


def has_ended(pid):
    """A process that is not our child may stay a zombie."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def after(action, reply):
    """A step in which something happens while the model is thinking."""

    def step(request):
        action()
        return reply

    return step


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    """The path of a program that the test cannot do without. Debian keeps servers in /usr/sbin."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin")
    return found or pytest.skip(f"{name} is not installed")
