"""The interface through which the tests drive any real harness."""

import os
import signal
import subprocess
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path
from types import MappingProxyType

import psutil
import pytest

from sidecar.harnesses import HARNESSES, TRAITS
from tests.harnesses.model import Model, Step
from tests.harnesses.network import interfaces_up
from tests.harnesses.terminal import Terminal

NPM = Path(__file__).with_name("node_modules")
IDLE_HOOK = "import posix, sys\ndef main():\n    sys.stdin.buffer.read()\n    posix._exit(0)\n"
KEY = "dummy-key-for-a-scripted-model"


class Driver(ExitStack, ABC):
    """Runs one real harness on a scripted model, with a scratch home, a scrubbed environment and loopback alone.

    The home is that of a `Sidecar`, which finds the program on PATH. `model` tells what was served and heard.
    """

    name: str
    """As in the registry."""
    settings_files: tuple
    """What `install`, or a person, would change in its config folder."""
    modes = ("",)
    """Its ways of calling tools, the usual one first."""
    mode_for_holds = ""
    """The mode in which a hold lasts as long as it takes."""
    late_steps = 0
    """How many more steps than the one under way it may take after a cap is reached."""
    retries_need_a_job = False
    """A headless run goes on after a fault only under `sidecar exec`."""
    retries_need_a_reply = False
    """It does not go on if its very first request fails."""
    own_retries = 0
    """How often it tries a failed request again, where that cannot be turned off."""
    prints_denials = False
    """A headless run prints what the model is told of a denied call, and so any notice that goes with it."""
    logs_denials = True
    """Its log says which call was denied."""
    no_questions = ()
    """The flags with which its terminal puts no question to the person."""
    full_access = MappingProxyType({})
    """The variables that turn off its sandbox, which hides the scratch home from its commands."""
    logs_subagents_within = False
    """A subagent has no log of its own."""
    prompt_mark = ""
    """What its terminal shows when it is ready."""

    def __init__(self, sidecar, mode=""):
        super().__init__()
        assert interfaces_up() == ["lo"], "there is a network beyond loopback"
        self.sidecar, self.home, self.mode = sidecar, sidecar.user_home, mode
        self.traits, self.through_gateway = TRAITS[self.name], HARNESSES[self.name]().through_gateway
        self.binary, self.workspace = self.find_program(), self.home / self.name
        for folder in (self.workspace, self.home / "bin"):
            folder.mkdir(exist_ok=True)
        (self.home / "bin" / self.binary.name).symlink_to(self.binary)
        self.model = self.enter_context(Model())
        kept = ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "SIDECAR_HOME", "DSH_HOME", "COLUMNS")
        sidecar.env = {name: sidecar.env[name] for name in kept} | {
            "PATH": f"{self.home / 'bin'}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
        }
        self.config_folder.mkdir(parents=True, exist_ok=True)
        self.env = sidecar.env | self.prepare()
        self.callback(self._end_leftovers)

    @abstractmethod
    def find_program(self):
        """The path of the copy that the tests install."""

    @property
    @abstractmethod
    def config_folder(self):
        """Where it keeps its settings and logs."""

    @abstractmethod
    def prepare(self):
        """Points it at the scripted model, and returns the variables to add to its environment."""

    @abstractmethod
    def command(self, prompt, flags):
        """The command line of a headless run."""

    def interactive(self):
        """The command line of its terminal interface, unless its traits say that it lacks one."""
        raise NotImplementedError

    @abstractmethod
    def resume(self, session):
        """The flags that go on with a session."""

    def fork(self, session):
        """The flags that start a copy of a session, or none if its command line has no such flag."""
        return ()

    @abstractmethod
    def write(self, name, text="x"):
        """A call that creates a file in the workspace. Like the next two, it goes in a `Step`'s `calls`."""

    @abstractmethod
    def read(self, name):
        """A call that reads a file in the workspace."""

    @abstractmethod
    def shell(self, command):
        """A call that runs a shell command."""

    @abstractmethod
    def delegate(self, prompt):
        """The steps that run a subagent to its end. The prompt starts with the keyword of the subagent's script."""

    def patient_shell(self, command):
        """A call that runs a shell command, and says that it will wait for ten minutes, where a call can say so."""
        return self.shell(command)

    def subscribe(self):
        """Logs it in with a dummy subscription. A harness that lacks `windows` needs none of the next four."""

    def windows(self, five_hour, week=None):
        """The headers of a reply that tell of usage windows, each given as its percent and its reset in seconds."""
        raise NotImplementedError

    def overage(self, reset):
        """The headers of a reply that is paid for, since the five hours are used up."""
        raise NotImplementedError

    def usage_limit(self, reset):
        """The step that refuses a request, since the five hours are used up."""
        raise NotImplementedError

    def fail_fast(self):
        """Turns off its own retries, where they are on."""

    def job(self):
        """The `wrapper` that runs it under `sidecar exec`."""
        return [*self.sidecar.command, "exec", "--"]

    def writes(self, count, prefix=""):
        """Steps that write one new file each."""
        return [Step(calls=[self.write(f"{prefix}{n}.txt")]) for n in range(count)]

    def install(self, *flags):
        return self.sidecar.cli("install", "--harness", self.name, "--trust", *flags)

    def install_idle(self):
        """Installs hooks that do nothing, for a benchmark: ours, with a script that only exits. Not for a plugin."""
        self.install()
        [script] = self.sidecar.home.rglob("sidecar_hook.py")
        script.write_text(IDLE_HOOK)

    def start(self, steps, *flags, prompt="go", wrapper=(), **subagents):
        """Starts a headless run, for `finish`. Each further keyword is the script of a subagent."""
        self.model.script(steps, **subagents)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*wrapper, *self.command(prompt, flags)]
        return subprocess.Popen(command, env=self.env, cwd=self.workspace, text=True, **pipes)

    def run(self, steps, *flags, **options):
        return finish(self.start(steps, *flags, **options))

    def terminal(self, *flags):
        terminal = self.enter_context(Terminal(self.home / f"{self.name}.tmux"))
        terminal.tmux(
            "new", "-d", "-x", "220", "-y", "80", *self.interactive(), *flags, env=self.env, cwd=self.workspace
        )
        terminal.wait_for(self.prompt_mark)
        return terminal

    def rewrite(self, name, old, new):
        """A call that replaces the whole text of a file."""
        return self.write(name, new)

    def interrupt(self, terminal):
        terminal.tmux("send-keys", "Escape")

    def files(self):
        return sorted(file.name for file in self.workspace.glob("*.txt"))

    def _end_leftovers(self):
        """Ends the servers that a harness leaves behind. This test's processes are known by their scratch home."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("HOME") == str(self.home):
                    process.send_signal(signal.SIGKILL)


def from_npm(pattern):
    return next(NPM.glob(pattern), None) or pytest.skip(f"{pattern} is not installed in {NPM}")


def finish(process):
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
