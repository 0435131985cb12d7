"""What the commands need of a harness: to install its bridge, to check it, and to read its logs."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from policies.traits import Traits
from sidecar.bus.login import InstalledLogin, Login
from sidecar.errors import SidecarError
from sidecar.harnesses import TITLES
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.log_reader import LogReader
from sidecar.protocol import wire

if TYPE_CHECKING:
    from sidecar.host.gateway.adapter import AdapterFactory


class Harness(ABC):
    """One agent program on this machine, found through its own environment variables.

    Its bridge is whatever carries its events to the broker: a plugin inside it, or hooks that call another process.
    Making a `Harness` touches no file. A method that cannot do its job raises `SidecarError`.
    """

    traits: Traits
    program: str = ""
    """The name of its command."""
    through_gateway = False
    """It cannot hold a connection to the broker, so the gateway is its bridge."""

    @property
    def title(self) -> str:
        return TITLES[self.traits.name]

    def adapter(self) -> "AdapterFactory | None":
        """Imports and returns what turns its hooks' requests into events, if it goes through the gateway."""
        return None

    def is_named(self, name: str) -> bool:
        """Whether a program or a package of that name, without its folder or scope, is this harness."""
        return name in (self.program, self.traits.name)

    @property
    @abstractmethod
    def home(self) -> Path:
        """The folder in which the harness keeps its settings and logs."""

    def is_present(self) -> bool:
        """Whether it is on this machine, so that `sidecar setup` should guard it. It may never have been run."""
        return self.home.is_dir() or bool(shutil.which(self.program))

    @property
    def consent(self) -> str:
        """The sentence in the plan of `sidecar setup` that says what `record_consent` will do, if it needs any."""
        return ""

    def consent_needed(self) -> str:
        """The question to put to the person, if the installed bridge will not run without their consent."""
        return ""

    def record_consent(self) -> None:
        raise SidecarError(f"{self.traits.name} needs no consent")

    def resume_arguments(self, arguments: list[str], session: str, text: str) -> list[str] | None:
        """Returns the words after the program's name that go on with a headless run's session, with a prompt.

        Only a harness whose bridge cannot go on within the run needs it. None says that this run cannot be resumed.
        """
        return None

    def spool_folder(self) -> Path | None:
        """Where its bridge leaves the events that the daemon did not take."""
        return None

    @abstractmethod
    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        """Lays a bridge for one `sidecar exec`, and returns the variables to add to the job's environment.

        It is called for every job, since a script may start any harness. It needs no earlier install and changes none
        of the person's files. What it needs goes in `folder`, which is private and lasts as long as the job.
        """

    def prepare_check(self, max_rounds: int) -> dict[str, str]:
        """Returns the variables that let a job's check send a turn back that often."""
        return {}

    @abstractmethod
    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        """Returns the words after the program's name, with any that load the bridge of the job in `folder`.

        It writes nothing, and may be called before `prepare_job`. If no bridge can guard the run, it raises
        `SidecarError` and names the flag or setting.
        """

    @abstractmethod
    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> list[str]:
        """Installs or upgrades the bridge, and returns the lines that tell the person what was done and what is left.

        The bridge goes by `settings` until it hears from the daemon.
        """

    @abstractmethod
    def uninstall(self) -> list[str]:
        """Removes the bridge if it is there, and returns the lines that tell the person so."""

    @abstractmethod
    def installed_login(self) -> InstalledLogin | None:
        """None if the bridge is not installed, or its login cannot be read."""

    @abstractmethod
    def check_bridge(self, expected: Login | None) -> Finding:
        """Whether the bridge is installed, current and switched on. The doctor tries a round trip unless this fails.

        `expected` is the login that the bridge should have, if this machine's settings decide that.
        """

    @abstractmethod
    def check_program(self) -> Iterator[Finding]:
        """The doctor's checks on the harness itself, such as its version and whatever would act beside the bridge."""

    @abstractmethod
    def log_reader(self) -> LogReader:
        """The reader of the session logs that the harness writes."""
