"""dsh as a `Harness`. Its bridge is a plugin in the dsh home, where it serves every profile."""

from collections.abc import Iterator
from pathlib import Path

from sidecar.bus.login import InstalledLogin, Login
from sidecar.harnesses.dsh import checks, job
from sidecar.harnesses.dsh.home import DshHome, dsh_home
from sidecar.harnesses.dsh.traits import TRAITS
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.harness import Harness
from sidecar.harnesses.log_reader import LogReader
from sidecar.protocol import wire


class Dsh(Harness):
    """The dsh whose home is `$DSH_HOME`."""

    traits = TRAITS
    program = "dsh"

    def __init__(self) -> None:
        self._home = DshHome(dsh_home())

    @property
    def home(self) -> Path:
        return self._home.path

    def install(self, login: Login, settings: wire.BridgeSettings, *, joined: bool) -> list[str]:
        home = self._home
        home.install(login, settings, joined=joined)
        return [
            f"Installed the bridge in {home.folder}, with a row in {home.patch_file}.",
            f"It connects to {login.url}. Restart any dsh that is running.",
            f"If dsh's web GUI fails to load its plugins, start it with --patch {home.folder / 'web.patch.yml'}",
        ]

    def uninstall(self) -> list[str]:
        if self._home.uninstall():
            return [f"Removed the bridge from {self._home.path}. Restart any dsh that is running."]
        return [f"The bridge is not installed in {self._home.path}."]

    def is_named(self, name: str) -> bool:
        return name == self.program or name.startswith("deepseek-harness-sdk-runtime-")

    def prepare_job(self, folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
        return job.prepare(folder, login, settings)

    def guard_arguments(self, arguments: list[str], folder: Path) -> list[str]:
        return job.with_patch(arguments, folder)

    def spool_folder(self) -> Path:
        return self._home.spool

    def installed_login(self) -> InstalledLogin | None:
        return self._home.login()

    def check_bridge(self, expected: Login | None) -> Finding:
        return checks.check_bridge(self._home, expected)

    def check_program(self) -> Iterator[Finding]:
        yield checks.check_dsh(self._home)
        yield from checks.check_plugins(self._home)
        yield from checks.check_spool(self._home)

    def log_reader(self) -> LogReader:
        from sidecar.harnesses.dsh.logs.reader import DshLogReader  # only replay should pay for importing it

        return DshLogReader(self._home.path)
