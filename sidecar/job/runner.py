"""Runs one job: finds it a daemon, guards its command, and waits until the daemon has received all its events."""

import asyncio
import logging
import secrets
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import msgspec

from sidecar.bus.login import Login
from sidecar.client import ask, client_login, joined_login
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.harnesses.harness import Harness
from sidecar.host.link.spool_folder import next_abandoned
from sidecar.job.child import run_child
from sidecar.job.ending import Ending
from sidecar.job.on_demand import ensure_daemon, keeping_daemon
from sidecar.paths import Paths
from sidecar.protocol import wire
from sidecar.protocol.live import JobSummary
from sidecar.settings.layers import JOB_CAP

SETTLE_S = 5.0
"""How long a job's last events, and its alerts, are waited for."""
SPOOL = "spool"
LOADED = "loaded"

Gateway = Callable[[Path], AbstractAsyncContextManager[object]]
"""Serves the hooks of one job from its folder."""


class Job:
    def __init__(self, paths: Paths, command: list[str], settings: dict[str, Any]) -> None:
        self.id = secrets.token_hex(8)
        self._paths, self._command, self._settings = paths, command, settings
        self._login: Login = client_login(paths)
        self._joined = joined_login(paths) is not None

    async def run(self, gateway: Gateway) -> Ending:
        harness = next((each for make in HARNESSES.values() if (each := make()).runs(self._command)), None)
        with keeping_daemon(self._paths), TemporaryDirectory(prefix="sidecar-job-") as name:
            folder = Path(name)
            status = await self._register()
            command, environment = self._guard(harness, folder, status)
            report = folder / "report"
            environment |= {"SIDECAR_JOB": self.id, "SIDECAR_JOB_REPORT": str(report)}
            async with gateway(folder) if harness and harness.through_gateway else nullcontext():
                command_status = await run_child(command, environment)
            summary = await self._settle(folder)
            unguarded = _unguarded(report, summary, command_status)
            return Ending(self.id, command_status, summary, unguarded, capped=bool(self._settings.get(JOB_CAP)))

    async def _register(self) -> wire.Status:
        """Tells the daemon of the job. Raises if none answers, since a cap that no daemon knows of would not hold."""
        try:
            if not self._joined:
                await ensure_daemon(self._paths, self._login)
            started = await ask(self._login, "job_start", {"job": self.id, "settings": self._settings})
        except SidecarError as error:
            raise SidecarError(f"{error}\nThe command was not started.") from None
        return msgspec.convert(started, wire.Status)

    def _guard(self, harness: Harness | None, folder: Path, status: wire.Status) -> tuple[list[str], dict[str, str]]:
        """Returns the command and the variables that load a bridge. Any other command relies on those installed."""
        if harness is None:
            return self._command, {}
        settings = status.harnesses.get(harness.traits.name) or status.settings
        assert settings
        return harness.guard_job(self._command, folder, self._login, settings)

    async def _settle(self, folder: Path) -> JobSummary | None:
        summary = None
        try:
            if not self._joined:
                await ensure_daemon(self._paths, self._login)  # it may have been killed meanwhile
            await self._drain(self._spools(folder))
            deadline = monotonic() + SETTLE_S
            while not summary or ((summary.running or summary.alerts_waiting) and monotonic() < deadline):
                await asyncio.sleep(0.02 if summary else 0)
                summary = msgspec.convert(await ask(self._login, "job", {"job": self.id}), JobSummary)
        except SidecarError:
            pass  # the ending says that its cost is unknown
        finally:
            self._keep_spool(folder)
        return summary

    def _spools(self, folder: Path) -> list[Path]:
        """Lists the spools that hold events: this job's, and what earlier ones have left."""
        return list(filter(next_abandoned, (*folder.rglob(SPOOL), self._paths.data / SPOOL)))

    async def _drain(self, spools: list[Path]) -> None:
        for spool in spools:
            from sidecar.host.link.drainer import drain  # most jobs leave nothing, and are spared its imports

            log_faults_to_stderr()
            await drain(self._login, spool)

    def _keep_spool(self, folder: Path) -> None:
        """Moves undelivered events to the data folder, from which `sidecar run` or the next job will send them."""
        for file in folder.rglob(f"{SPOOL}/*"):
            with suppress(OSError):
                (self._paths.data / SPOOL).mkdir(mode=0o700, exist_ok=True)
                shutil.move(file, self._paths.data / SPOOL)


def _unguarded(report: Path, summary: JobSummary | None, command_status: int) -> str:
    """Returns why some of the job ran unguarded, or "". The bridge notes its loading and each unanswered question."""
    lines = report.read_text(errors="replace").splitlines() if report.exists() else []
    if faults := [line for line in lines if line != LOADED]:
        return faults[0].partition(": ")[2] or faults[0]
    if lines or (summary and summary.turns) or command_status:  # a command that failed to start keeps its own status
        return ""
    return "no bridge was loaded; for a script or a wrapper, run `sidecar install` first"


def log_faults_to_stderr() -> None:
    """Sends this process's warnings to standard error. structlog is slow to import, so call it only when needed."""
    import structlog

    structlog.configure(
        processors=[structlog.processors.KeyValueRenderer(key_order=["event"]), lambda _, __, line: f"sidecar: {line}"],
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
