"""The real Claude Code and Codex from npm, each with a scratch home, a scrubbed environment and loopback alone."""

import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.harnesses.model import Model, Step
from tests.support.waiting import program, until

NPM = Path(__file__).with_name("node_modules")
KEY = "dummy-key-for-a-scripted-model"
CLONE_NEWNET, GET_FLAGS, SET_FLAGS, UP_AND_RUNNING = 0x40000000, 0x8913, 0x8914, 0x41


@contextmanager
def loopback_only():
    """Moves this thread, and all that it starts, to a network of its own."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as before:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("making a network namespace takes root")
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
            yield
        finally:
            assert not libc.setns(before.fileno(), CLONE_NEWNET)


def _interfaces_up():
    with socket.socket() as handle:
        flags = {n: fcntl.ioctl(handle, GET_FLAGS, struct.pack("16s24x", n.encode())) for _, n in socket.if_nameindex()}
    return [name for name, packed in flags.items() if struct.unpack_from("H", packed, 16)[0] & 1]


class Program(ExitStack):
    """A harness on a model of its own, in the home of a `Sidecar`, which finds it on PATH."""

    def __init__(self, sidecar):
        super().__init__()
        assert _interfaces_up() == ["lo"], "there is a network beyond loopback"
        self.sidecar, self.home = sidecar, sidecar.user_home
        self.binary = next(NPM.glob(self.pattern), None) or pytest.skip(f"{self.name} is not installed in {NPM}")
        self.workspace = self.home / self.name
        for folder in (self.workspace, self.home / "bin", self.home / ".claude", self.home / ".codex"):
            folder.mkdir(exist_ok=True)
        (self.home / "bin" / self.binary.name).symlink_to(self.binary)
        self.model = self.enter_context(Model())
        kept = ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "SIDECAR_HOME", "DSH_HOME", "COLUMNS")
        sidecar.env = {name: sidecar.env[name] for name in kept} | {
            "PATH": f"{self.home / 'bin'}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
        }
        self.env = sidecar.env | self.variables()
        self.callback(self._end_leftovers)

    def install(self, *flags):
        return self.sidecar.cli("install", "--harness", self.name, "--trust", *flags)

    def start(self, steps, *flags, prompt="go", wrapper=(), **subagents):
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

    def files(self):
        return sorted(file.name for file in self.workspace.glob("*.txt"))

    def _end_leftovers(self):
        """Codex's terminal leaves a server behind. This test's processes are known by their scratch home."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("CODEX_HOME") == self.env["CODEX_HOME"]:
                    process.send_signal(signal.SIGKILL)


def finish(process):
    stdout, stderr = process.communicate(timeout=150)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Claude(Program):
    name, pattern, prompt_mark = "claude-code", "@anthropic-ai/claude-code-*/claude", "❯"
    allow = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash,Read,Write,Edit,Agent")

    def variables(self):
        return {
            "CLAUDE_CODE_TMPDIR": str(self.home / "tmp"),
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def command(self, prompt, flags):
        return [self.binary, "-p", prompt, *self.allow, *flags]

    def interactive(self):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(self.workspace): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude/.claude.json").write_text(json.dumps(state))
        return [self.binary, *self.allow]

    def resume(self, session):
        return ("--resume", session)

    def write(self, name, text="x"):
        return ("Write", {"file_path": str(self.workspace / name), "content": text})

    def shell(self, command):
        return ("Bash", {"command": command})

    def delegate(self, prompt):
        """The steps that run a subagent to its end."""
        return [Step(calls=[("Agent", {"description": "work", "prompt": prompt, "run_in_background": False})])]


class Codex(Program):
    """In code mode, unless `direct` is set."""

    name, pattern, prompt_mark = "codex", "@openai/codex-*/vendor/*/bin/codex", "›"
    direct = False

    def variables(self):
        (self.home / ".codex/config.toml").write_text(
            f"""\
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"

[projects."{self.workspace}"]
trust_level = "trusted"
"""
        )
        return {"SCRIPTED_KEY": KEY}

    def command(self, prompt, flags):
        return [
            self.binary,
            "exec",
            "--skip-git-repo-check",
            *(("-m", "gpt-5.5") if self.direct else ()),
            *flags,
            prompt,
        ]

    def interactive(self):
        return [self.binary, "--no-alt-screen"]

    def resume(self, session):
        return ("resume", session)

    def patch(self, body):
        patch = f"*** Begin Patch\n{body}\n*** End Patch"
        return (
            ("apply_patch", patch) if self.direct else ("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")
        )

    def write(self, name, text="x"):
        return self.patch(f"*** Add File: {name}\n+{text}")

    def shell(self, command):
        arguments = {"cmd": command, "login": False}
        if self.direct:
            return ("exec_command", arguments)
        return ("exec", f"text(await tools.exec_command({json.dumps(arguments)}))")

    def delegate(self, prompt):
        return [
            Step(calls=[("collaboration.spawn_agent", {"task_name": "work", "message": prompt})]),
            Step(calls=[("collaboration.wait_agent", {"timeout_ms": 60_000})]),
        ]


class Terminal:
    """A tmux server of the test's own."""

    def __init__(self, socket_path):
        self._command = [program("tmux"), "-u", "-S", socket_path]

    def tmux(self, *arguments, check=True, **options):
        return subprocess.run(
            [*self._command, *arguments], capture_output=True, text=True, check=check, **options
        ).stdout

    def screen(self):
        return " ".join(self.tmux("capture-pane", "-p", "-J", "-S", "-200").split())

    def wait_for(self, text):
        try:
            until(lambda: text in self.screen(), timeout=90)
        except AssertionError:
            pytest.fail(f"{text!r} is not on the screen:\n{self.screen()}")

    def type(self, text):
        self.tmux("send-keys", "-l", text)
        self.wait_for(text)
        self.tmux("send-keys", "End", "Enter")  # Codex takes an Enter right after fast typing for part of a paste

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tmux("kill-server", check=False)
