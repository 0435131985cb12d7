"""Ends a harness that a job's script has started past the shims, as by its full path, so that no cap would hold."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from sidecar.errors import SidecarError
from sidecar.harnesses.harness import Harness
from sidecar.host.gateway.hook_folder import gateway_answers, gateway_folder
from sidecar.job.command_line import find_harness, guard_command
from sidecar.job.report import note_refusal
from sidecar.paths import Paths

POLL_S = 0.2


class Watchdog:
    def __init__(self, paths: Paths, folder: Path, harnesses: list[Harness]) -> None:
        self._paths, self._folder, self._harnesses = paths, folder, harnesses
        self._judged: set[psutil.Process] = set()

    async def watch(self, pid: int) -> NoReturn:
        """Watches that process and its descendants, until it is cancelled."""
        while True:
            await asyncio.to_thread(self._look, pid)
            await asyncio.sleep(POLL_S)

    def _look(self, pid: int) -> None:
        running = list(self._runs_under(pid))
        for process, harness, command in running:
            if process not in self._judged and (reason := self._fault(harness, command)):
                note_refusal(self._folder, reason)
                with suppress(psutil.Error):
                    for each in (process, *process.children(recursive=True)):
                        each.kill()
        self._judged = {process for process, _, _ in running}

    def _runs_under(self, pid: int) -> Iterator[tuple[psutil.Process, Harness, list[str]]]:
        """Yields the outermost processes of harnesses. What runs beneath one is its own helpers and tool calls."""
        beneath: set[int] = set()
        family = []
        with suppress(psutil.Error):
            family = [root := psutil.Process(pid), *root.children(recursive=True)]  # parents come first
        for process in family:
            with suppress(psutil.Error):
                command = process.cmdline()
                named = command[: 2 if command and Path(command[0]).name == "node" else 1]
                if process.ppid() in beneath:
                    beneath.add(process.pid)
                elif found := find_harness(named, self._harnesses):
                    beneath.add(process.pid)
                    yield process, found[0], command

    def _fault(self, harness: Harness, command: list[str]) -> str:
        try:
            if guard_command(command, self._harnesses, self._folder) == command or self._is_installed(harness):
                return ""
        except SidecarError as error:
            return str(error)
        return (
            f"{harness.title} was started by its path, where this job cannot guard it, so it was ended. Call it as "
            f"`{harness.program}` from PATH, or first run `sidecar install --harness {harness.traits.name}` and "
            "`sidecar run`."
        )

    def _is_installed(self, harness: Harness) -> bool:
        reachable = not harness.through_gateway or gateway_answers(gateway_folder(self._paths))
        return reachable and harness.check_bridge(None).status != "fail"
