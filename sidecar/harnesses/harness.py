"""What the commands need of a harness: to install its bridge, to check it, and to read its logs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from policies.traits import Traits
from sidecar.bus.login import Login
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.log_reader import LogReader
from sidecar.protocol import wire


class InstalledLogin(NamedTuple):
    """The login with which an installed bridge reaches the broker."""

    login: Login
    joined: bool
    """It was given with `sidecar install --url`, and does not come from this machine's settings."""


class Harness(ABC):
    """One agent program on this machine, found through its own environment variables.

    Its bridge is whatever carries its events to the broker: a plugin inside it, or hooks that call another process.
    Making a `Harness` touches no file. A method that cannot do its job raises `SidecarError`.
    """

    traits: Traits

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
