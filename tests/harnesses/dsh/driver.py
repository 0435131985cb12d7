"""Drives the real dsh. The tests that are particular to it are in tests/e2e and tests/gui."""

from types import MappingProxyType

from sidecar.demo import tools
from sidecar.demo.throwaway import offline
from tests.harnesses.driver import Driver
from tests.harnesses.model import USAGE, Step
from tests.support.dsh import DSH, UNPACKED, headless_command
from tests.support.waiting import until


class Dsh(Driver):
    name = "dsh"
    settings_files = ("cordis.patch.yml", "sidecar/bridge.json")
    full_access = MappingProxyType({"DSH_PERMISSION_MODE": "danger-full-access"})

    def find_program(self):
        return DSH

    @property
    def config_folder(self):
        return self.sidecar.dsh_home

    def prepare(self):
        self.model.title.usage = dict.fromkeys(USAGE, 0)  # the bridge charges a title, but no log holds its tokens
        self.sidecar.env["PKG_NATIVE_CACHE_PATH"] = str(UNPACKED)
        return self.sidecar.env | offline(self.model.url)

    patches = ()

    def command(self, prompt, flags):
        *launch, task = headless_command(prompt, self.patches)
        return [*launch, *flags, task]

    def resume(self, session):
        return ("--session-id", session)

    def write(self, name, text="x"):
        return tools.write(name, text)

    def read(self, name):
        return tools.read(name)

    def shell(self, command):
        return tools.bash(command)

    def patient_shell(self, command):
        return tools.bash(command, timeoutMs=600_000)

    def delegate(self, prompt):
        """Its subagents always run in the background. Word of one's end begins a new turn, unless a call is running."""

        def await_last_step():
            until(lambda: not self.model.left(prompt.split()[0]), "the subagent's last step")

        return [Step(calls=[tools.subagent(prompt)]), Step(calls=[self.shell("sleep 0.5")], before=await_last_step)]
