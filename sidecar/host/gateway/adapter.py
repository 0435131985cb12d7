"""The base of the gateway's adapters: asks the daemon, keeps the clients' settings, and sends on missed events."""

import asyncio
import select
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import msgspec
from aiohttp import web

from policies.traits import Traits
from policies.units import remember
from sidecar.days import now_ms, steady_ms
from sidecar.host.gateway.hook_folder import HookFolder
from sidecar.host.gateway.missed import Missed
from sidecar.host.link.link import Link
from sidecar.host.workspace import git_files
from sidecar.host.workspace.projects import project_of
from sidecar.logs import log
from sidecar.protocol import wire

STRONGEST_FIRST = ("stop", "deny", "hold", "retry", "followup", "inspect", "allow")
MAX_PROJECTS = 256
IDLE_S = 1.0
SESSION_FILE_LASTS_S = 90 * 86_400
RECOVERY_S = 5
CATCHING_UP = "the gateway is still catching up on this session"
LATE = "the gateway did not answer in time"


def verdict_of(commands: list[wire.Command]) -> wire.Command | None:
    return next((each for kind in STRONGEST_FIRST for each in commands if each.command == kind), None)


def replace_file(file: Path, content: bytes) -> None:
    """Replaces a file in one step. It waits for no disk, and only logs a failure."""
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.with_suffix(".part").write_bytes(content)
        file.with_suffix(".part").replace(file)
    except OSError as error:
        log.warning("gateway_file_failed", file=file.name, cause=error.strerror)


def has_left(request: web.Request) -> bool:
    """Whether the client has stopped waiting already, as when the gateway was frozen. It then keeps what it sent."""
    if not (request.transport and (channel := request.transport.get_extra_info("socket"))):
        return True
    poll = select.poll()
    poll.register(channel.fileno(), select.POLLHUP)
    return any(events & select.POLLHUP for _, events in poll.poll(0))


class Rerun(NamedTuple):
    """A session that a job is to go on with, and the prompt for that."""

    session: str
    text: str


class Adapter(ABC):
    """Turns the requests of one harness into events on its link to the daemon."""

    def __init__(self, traits: Traits, folder: HookFolder, link: Link, settings: wire.BridgeSettings) -> None:
        self.traits, self.folder, self.link, self.settings = traits, folder, link, settings
        self.stamp = now_ms()
        """It changes whenever the settings in the hook folder do."""
        self.busy = asyncio.Event()
        """Set it to have `poll` called now."""
        self.tell_job: Callable[[str], None] | None = None
        """Shows a line to the person. A job sets it if it can run the harness again, and then calls `next_run`."""
        self._projects: dict[str, dict[str, Any]] = {}
        with suppress(OSError, ValueError):
            self._projects = msgspec.json.decode(folder.projects_file.read_bytes(), type=dict[str, dict[str, Any]])
        self.missed = Missed(folder.missed, self.take_missed, link.drained)
        self._pause: bytes | None = None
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
    async def take_missed(self, name: str, content: bytes | None) -> None:
        """Reports what one file in `missed` holds, or else its loss. It may be given the same file after a crash."""

    @abstractmethod
    async def poll(self) -> float:
        """Does the work that no request triggers, if the daemon is there. Returns the seconds until it is due."""

    async def next_run(self, signalled: asyncio.Future[int]) -> Rerun | None:
        """Waits until the job's harness, which has exited, is to be run again. None if it is not, or at a signal."""
        return None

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

    async def fault(self, owner: str = "", until: int = 0) -> str:
        """Sends on the missed events first: all, or an owner's by a time on the steady clock.

        Returns why nothing new can be sent, or "" if it can.
        """
        await self.link.started()
        if self.link.fault:
            return self.explain(self.link.fault)
        if not owner:
            await self.missed.send_all()
        elif not await self.missed.send_for(owner, until):
            return self.explain(self.link.fault or CATCHING_UP)
        return self.link.fault and self.explain(self.link.fault)

    async def catch_up(self) -> bool:
        """Gives a daemon that is away a moment to return, and sends it the missed events. Returns whether none is left.

        A log must not be read past a hook that is still to be heard, or its calls and its ending would be misjudged.
        """
        with suppress(TimeoutError):
            await asyncio.wait_for(self.link.recovered(), RECOVERY_S)
        await self.fault()
        return self.missed.is_empty()

    def explain(self, cause: str) -> str:
        """Adds to the cause of an outage that the gateway cannot spool, if so. The client tells the person."""
        if not self.link.spool_fault:
            return cause
        return f"{cause}, and the gateway cannot spool ({self.link.spool_fault}), so a restart may lose events"

    async def close(self) -> None:
        self.missed.close()

    def deadline_ms(self, workspace: str) -> int:
        return int(self._projects.get(workspace, {}).get("deadline_ms", self.settings.deadline_ms))

    def describe(self, session: wire.Session) -> wire.Session:
        """Adds to a session's announcement what only the gateway knows. A client may name fewer abilities."""
        abilities = self.traits.abilities.intersection(session.abilities or self.traits.abilities)
        session.harness, session.abilities = self.traits.name, sorted(abilities)
        session.project = project_of(session.workspace)
        return session

    async def ask(self, question: wire.Question, workspace: str, until: int) -> list[wire.Command] | str:
        """Returns the daemon's commands, or why there are none by that steady time. It carries out `inspect` itself."""
        commands = await self.link.ask(question, max(1, until - steady_ms()))
        if isinstance(commands, str):
            return self.explain(commands)
        verdict = verdict_of(commands)
        if verdict and verdict.command == "inspect" and isinstance(question, wire.ToolCall) and question.found is None:
            found, uncounted = await asyncio.to_thread(git_files.inspect, verdict.paths, 0.7 * (until - steady_ms()))
            return await self.ask(msgspec.structs.replace(question, found=found, uncounted=uncounted), workspace, until)
        if verdict and workspace and "paused" not in verdict.settings:
            self._keep_overrides(workspace, verdict.settings)
        return commands

    async def acknowledged(self, wait_ms: float) -> bool:
        """Whether the daemon has, within that time, taken all that has been reported."""
        try:
            await asyncio.wait_for(self.link.drained(), max(1, wait_ms) / 1000)
        except TimeoutError:
            return False
        return True

    def _hear_status(self, status: wire.Status) -> None:
        if told := status.harnesses.get(self.traits.name):
            lasting = msgspec.convert(msgspec.to_builtins(told) | status.unpaused, wire.BridgeSettings)
            if lasting != self.settings:
                self.settings, self.link.deadline_ms, self.stamp = lasting, lasting.deadline_ms, self.stamp + 1
                replace_file(self.folder.settings_file, msgspec.json.encode(lasting))
            self._keep_pause(status, told)
        self.busy.set()

    def _keep_pause(self, status: wire.Status, lifted: wire.BridgeSettings) -> None:
        """Saves what a pause changes in the settings, so that it also holds while the daemon is away."""
        changed = {name: getattr(lifted, name) for name in status.unpaused}
        changed |= {"on_failure": lifted.on_failure}  # it goes before a project's own
        pause = msgspec.json.encode({"until": status.paused_until, "settings": changed}) if status.paused else b""
        if pause != self._pause:
            self._pause, self.stamp = pause, self.stamp + 1
            if pause:
                replace_file(self.folder.pause_file, pause)
            else:
                with suppress(OSError):
                    self.folder.pause_file.unlink()

    def _keep_overrides(self, workspace: str, overrides: dict[str, Any]) -> None:
        if self._projects.get(workspace, {}) != overrides:
            self._projects, self.stamp = remember(self._projects, workspace, overrides, MAX_PROJECTS), self.stamp + 1
            replace_file(self.folder.projects_file, msgspec.json.encode(self._projects))

    def _prune(self) -> None:
        with suppress(OSError):
            for file in (*self.folder.sessions.glob("*"), *self.folder.missed.glob("*.part")):
                if file.stat().st_mtime < time.time() - SESSION_FILE_LASTS_S:
                    file.unlink()


AdapterFactory = Callable[[HookFolder, Link, wire.BridgeSettings], Adapter]
