"""Runs one job: finds it a daemon, guards its command, and waits until the daemon has received all its events."""

import asyncio
import secrets
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TYPE_CHECKING, Any

import msgspec

from sidecar.bus.login import Login
from sidecar.client import ask, client_login, joined_login
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.host.clients import lay_job_variables
from sidecar.host.link.spool_folder import next_abandoned
from sidecar.job.child import Child
from sidecar.job.command_line import find_harness, guard_command, resume_command
from sidecar.job.ending import Ending
from sidecar.job.on_demand import ensure_daemon, keeping_daemon
from sidecar.job.report import read_report, report_file
from sidecar.job.shims import write_shims
from sidecar.paths import Paths
from sidecar.protocol import wire
from sidecar.protocol.checks import SOCKET_VARIABLE
from sidecar.protocol.live import JobSummary
from sidecar.settings.layers import JOB_CAP
from sidecar.terminal import plain

if TYPE_CHECKING:
    from sidecar.host.gateway.server import Server
    from sidecar.job.check import Check

SETTLE_S = 5.0
"""How long a job's last events, and its alerts, are waited for."""
SPOOL = "spool"
NO_BRIDGE = "no bridge was loaded: it started no harness, or one beyond the job's reach, as in a container"

Gateway = Callable[[Path], AbstractAsyncContextManager["Server"]]
"""Serves the hooks of one job from its folder."""


class Job:
    def __init__(
        self, paths: Paths, command: list[str], settings: dict[str, Any], check: "Check | None" = None
    ) -> None:
        self.id, self._check = secrets.token_hex(8), check
        self._paths, self._command, self._settings = paths, command, settings
        self._login: Login = client_login(paths)
        self._joined = joined_login(paths) is not None
        self._harnesses = [load() for load in HARNESSES.values()]

    async def run(self, gateway: Gateway) -> Ending:
        with keeping_daemon(self._paths), TemporaryDirectory(prefix="sidecar-job-") as name:
            folder = Path(name)
            try:
                command = guard_command(self._command, self._harnesses, folder)
                environment = self._prepare(folder, await self._register())
            except SidecarError as error:
                raise SidecarError(f"{error}\nThe command was not started.") from None
            with Child() as child:
                status = await self._run_guarded(child, command, environment, folder, gateway)
                summary, report = await self._settle(folder), read_report(folder)
                # A command that failed to start keeps its own status.
                explained = report.loaded or report.refused or (summary and summary.turns) or status
                unguarded = report.unguarded or ("" if explained else NO_BRIDGE)
                capped = bool(self._settings.get(JOB_CAP))
                return await self._conclude(child, Ending(self.id, status, summary, unguarded, capped, report.refused))

    async def _conclude(self, child: Child, ending: Ending) -> Ending:
        """Adds the check's outcome to the ending, and has the daemon store it."""
        if self._check:
            if ending.ended_by_itself:
                await self._check.conclude(child.signalled, again=not find_harness(self._command, self._harnesses))
            ending = replace(ending, check=self._check.outcome)
        if ending.summary:  # or else the daemon is away
            with suppress(SidecarError):
                await ask(self._login, "job_end", {"job": self.id, "ending": ending.record()})
                # Its end is alerted too, and a daemon that was started for it ends with it.
                waiting = (await self._summary_once(lambda summary: not summary.alerts_waiting)).alerts_waiting
                ending = replace(ending, summary=msgspec.structs.replace(ending.summary, alerts_waiting=waiting))
        return ending

    async def _register(self) -> wire.Status:
        """Tells the daemon of the job. Raises if none answers, since a cap that no daemon knows of would not hold."""
        if not self._joined:
            await ensure_daemon(self._paths, self._login)
        started = await ask(self._login, "job_start", {"job": self.id, "settings": self._settings})
        return msgspec.convert(started, wire.Status)

    def _prepare(self, folder: Path, status: wire.Status) -> dict[str, str]:
        """Lays a bridge for every harness, and returns the variables that lead to them."""
        environment = {"SIDECAR_JOB": self.id, "SIDECAR_JOB_REPORT": str(report_file(folder))}
        environment[SOCKET_VARIABLE] = ""  # an outer job's check is not this one's
        for harness in self._harnesses:
            settings = status.harnesses.get(harness.traits.name) or status.settings
            assert settings
            environment |= harness.prepare_job(folder, self._login, settings)
            environment |= harness.prepare_check(self._check.max_rounds) if self._check else {}
        return environment | {"PATH": write_shims(folder, self._harnesses)}

    async def _run_guarded(
        self, child: Child, command: list[str], environment: dict[str, str], folder: Path, gateway: Gateway
    ) -> int:
        found = find_harness(command, self._harnesses)
        # The gateway is slow to start. A harness with a link of its own needs it only for one that it starts itself.
        gateway_later = bool(found and not found[0].through_gateway)
        async with AsyncExitStack() as stack:

            async def started(pid: int) -> None:
                if gateway_later:
                    await stack.enter_async_context(gateway(folder))
                if not found:
                    from sidecar.job.watchdog import Watchdog

                    watching = asyncio.create_task(Watchdog(self._paths, folder, self._harnesses).watch(pid))
                    stack.callback(watching.cancel)

            async def run(words: list[str]) -> int:
                status = await child.run(words, environment, started)
                if not self._joined:
                    with suppress(SidecarError):  # the ending says that its cost is unknown
                        # It may have been killed meanwhile. The gateway is still open, to send what it has missed.
                        await ensure_daemon(self._paths, self._login)
                return status

            adapter = None
            if not gateway_later:
                server = await stack.enter_async_context(gateway(folder))
                if found and resume_command(self._command, self._harnesses, "", ""):
                    adapter = server.adapter(found[0].traits.name)
                    adapter.tell_job = lambda text: print(plain(text), file=sys.stderr, flush=True)
            if self._check:
                environment |= await stack.enter_async_context(self._check.serving(folder))
            lay_job_variables(folder, environment)
            status = await run(command)
            while adapter and (rerun := await adapter.next_run(child.signalled)):
                again = resume_command(self._command, self._harnesses, *rerun)
                assert again
                status = await run(guard_command(again, self._harnesses, folder))
            return status

    async def _settle(self, folder: Path) -> JobSummary | None:
        summary = None
        try:
            await self._drain(self._spools(folder))
            summary = await self._summary_once(lambda summary: not summary.running)
            if summary.running:  # the end of a turn has not arrived
                summary = msgspec.structs.replace(summary, incomplete=True)
        except SidecarError:
            pass  # the ending says that its cost is unknown
        finally:
            self._keep_spool(folder)
        return summary

    async def _summary_once(self, is_settled: Callable[[JobSummary], bool]) -> JobSummary:
        """Asks for the job's summary until it is settled, or for `SETTLE_S`."""
        deadline = monotonic() + SETTLE_S
        while True:
            summary = msgspec.convert(await ask(self._login, "job", {"job": self.id}), JobSummary)
            if is_settled(summary) or monotonic() >= deadline:
                return summary
            await asyncio.sleep(0.02)

    def _spools(self, folder: Path) -> list[Path]:
        """Lists the spools that hold events: this job's, and what earlier ones have left."""
        return list(filter(next_abandoned, (*folder.rglob(SPOOL), self._paths.data / SPOOL)))

    async def _drain(self, spools: list[Path]) -> None:
        for spool in spools:
            from sidecar.host.link.drainer import drain  # most jobs leave nothing, and are spared its imports

            await drain(self._login, spool)

    def _keep_spool(self, folder: Path) -> None:
        """Moves undelivered events to the data folder, from which `sidecar run` or the next job will send them."""
        for file in folder.rglob(f"{SPOOL}/*"):
            with suppress(OSError):
                (self._paths.data / SPOOL).mkdir(mode=0o700, exist_ok=True)
                shutil.move(file, self._paths.data / SPOOL)
