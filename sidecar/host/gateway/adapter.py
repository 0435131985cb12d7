"""The base of the gateway's adapters: asks the daemon, keeps the clients' settings, and sends on missed events."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import structlog
from aiohttp import web

from policies.traits import Traits
from policies.units import remember
from sidecar.days import now_ms
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.link.link import Link
from sidecar.host.workspace import git_files
from sidecar.host.workspace.projects import project_of
from sidecar.protocol import wire

STRONGEST_FIRST = ("stop", "deny", "hold", "retry", "followup", "inspect", "allow")
MAX_PROJECTS = 256
MISSED_AT_ONCE = 64
IDLE_S = 1.0
SESSION_FILE_LASTS_S = 90 * 86_400
CATCHING_UP = "the gateway is still catching up"
LATE = "the gateway did not answer in time"

log = structlog.get_logger()


def verdict_of(commands: list[wire.Command]) -> wire.Command | None:
    return next((each for kind in STRONGEST_FIRST for each in commands if each.command == kind), None)


def replace_file(file: Path, content: bytes) -> None:
    """Replaces a file in one step. It waits for no disk, and only logs a failure."""
    try:
        file.with_suffix(".part").write_bytes(content)
        file.with_suffix(".part").replace(file)
    except OSError as error:
        log.warning("gateway_file_failed", file=file.name, cause=error.strerror)


class Adapter(ABC):
    """Turns the requests of one harness into events on its link to the daemon."""

    def __init__(self, traits: Traits, folder: HookFolder, link: Link, settings: wire.BridgeSettings) -> None:
        self.traits, self.folder, self.link, self.settings = traits, folder, link, settings
        self.stamp = now_ms()
        """It changes whenever the settings in the hook folder do."""
        self.busy = asyncio.Event()
        """Set it to have `poll` called now."""
        self._projects: dict[str, dict[str, Any]] = {}
        with suppress(OSError, ValueError):
            self._projects = msgspec.json.decode(folder.projects_file.read_bytes(), type=dict[str, dict[str, Any]])
        self._catching_up: asyncio.Task[None] | None = None
        link.deadline_ms = settings.deadline_ms
        link.on_status, link.on_order = self._hear_status, self.obey
        link.on_loss = lambda cause: log.warning("gateway_events_lost", harness=self.traits.name, cause=cause)

    @abstractmethod
    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Answers a client. Raises ValueError or LookupError for a malformed request."""

    @abstractmethod
    def obey(self, order: wire.Order) -> None:
        """Carries out a command that answers no question."""

    @abstractmethod
    async def take_missed(self, content: bytes) -> None:
        """Reports what one file in `missed` holds. It may be given the same file again after a crash."""

    @abstractmethod
    async def poll(self) -> float:
        """Does the work that no request triggers, if the daemon is there. Returns the seconds until it is due."""

    async def keep_polling(self) -> NoReturn:
        await asyncio.to_thread(self._prune)
        while True:
            self.busy.clear()
            pause_s = IDLE_S
            try:
                if not await self.fault():
                    pause_s = await self.poll()
            except Exception as error:
                log.error("gateway_failed", harness=self.traits.name, error=type(error).__name__)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.busy.wait(), pause_s)

    async def fault(self, until: int | None = None) -> str:
        """Sends on the missed events first. Returns why nothing new can be sent, or "" if it can."""
        await self.link.started()
        if not self.link.fault and (self._catching_up or next(self.folder.missed.glob("*.json"), None)):
            self._catching_up = self._catching_up or asyncio.create_task(self._catch_up())
            left_s = None if until is None else max(0, until - now_ms()) / 1000
            await asyncio.wait([self._catching_up], timeout=left_s)
        return self.link.fault or (CATCHING_UP if self._catching_up else "")

    async def close(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()

    def deadline_ms(self, workspace: str) -> int:
        return int(self._projects.get(workspace, {}).get("deadline_ms", self.settings.deadline_ms))

    def describe(self, session: wire.Session) -> wire.Session:
        """Adds to a session's announcement what only the gateway knows."""
        session.harness, session.abilities = self.traits.name, sorted(self.traits.abilities)
        session.project = project_of(session.workspace)
        return session

    async def ask(self, question: wire.Question, workspace: str, until: int) -> list[wire.Command] | str:
        """Returns the daemon's commands, or why there are none by that time. It carries out `inspect` itself."""
        commands = await self.link.ask(question, max(1, until - now_ms()))
        verdict = None if isinstance(commands, str) else verdict_of(commands)
        if verdict and verdict.command == "inspect" and isinstance(question, wire.ToolCall) and question.found is None:
            found, uncounted = await asyncio.to_thread(git_files.inspect, verdict.paths, 0.7 * (until - now_ms()))
            return await self.ask(msgspec.structs.replace(question, found=found, uncounted=uncounted), workspace, until)
        if verdict and workspace and not self.link.status.paused:
            self._keep_overrides(workspace, verdict.settings)
        return commands

    async def acknowledged(self, wait_ms: float) -> bool:
        """Whether the daemon has, within that time, taken all that has been reported."""
        try:
            await asyncio.wait_for(self.link.drained(), max(1, wait_ms) / 1000)
        except TimeoutError:
            return False
        return True

    async def _catch_up(self) -> None:
        try:
            while files := sorted(await asyncio.to_thread(lambda: list(self.folder.missed.glob("*.json")))):
                for start in range(0, len(files), MISSED_AT_ONCE):
                    await self._take(files[start : start + MISSED_AT_ONCE])
        except OSError as error:
            log.warning("gateway_file_failed", file=self.folder.missed.name, cause=error.strerror)
        finally:
            self._catching_up = None

    async def _take(self, files: list[Path]) -> None:
        for file in files:
            try:
                await self.take_missed(await asyncio.to_thread(file.read_bytes))
            except (OSError, ValueError):
                log.warning("gateway_events_lost", harness=self.traits.name, cause=f"{file.name} is damaged")
        await self.link.drained()
        for file in files:
            file.unlink(missing_ok=True)

    def _hear_status(self, status: wire.Status) -> None:
        if told := status.harnesses.get(self.traits.name):
            lasting = msgspec.convert(msgspec.to_builtins(told) | status.unpaused, wire.BridgeSettings)
            if lasting != self.settings:
                self.settings, self.link.deadline_ms, self.stamp = lasting, lasting.deadline_ms, self.stamp + 1
                replace_file(self.folder.settings_file, msgspec.json.encode(lasting))
        self.busy.set()

    def _keep_overrides(self, workspace: str, overrides: dict[str, Any]) -> None:
        if self._projects.get(workspace, {}) != overrides:
            self._projects, self.stamp = remember(self._projects, workspace, overrides, MAX_PROJECTS), self.stamp + 1
            replace_file(self.folder.projects_file, msgspec.json.encode(self._projects))

    def _prune(self) -> None:
        with suppress(OSError):
            for file in self.folder.sessions.iterdir():
                if file.stat().st_mtime < time.time() - SESSION_FILE_LASTS_S:
                    file.unlink()


AdapterFactory = Callable[[HookFolder, Link, wire.BridgeSettings], Adapter]
