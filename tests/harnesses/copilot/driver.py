"""Drives the real Copilot CLI, in its offline mode."""

import json

from tests.harnesses.driver import KEY, NPM, Driver, from_npm
from tests.harnesses.model import Step


class Copilot(Driver):
    name, prompt_mark = "copilot", "/ commands"
    settings_files = ("hooks/dsh-sidecar.json",)
    retries_need_a_job = True
    logs_subagents_within = True

    def find_program(self):
        return from_npm("@github/copilot-*-*/copilot")

    @property
    def config_folder(self):
        return self.home / ".copilot"

    def prepare(self):
        """It unpacks 235 MB at its first start, so all homes share that cache."""
        for folder in (unpacked := NPM / ".cache/copilot", self.home / ".cache"):
            folder.mkdir(parents=True, exist_ok=True)
        (self.home / ".cache/copilot").symlink_to(unpacked)
        provider = {"TYPE": "anthropic", "BASE_URL": self.model.url, "API_KEY": KEY}
        own = {"OFFLINE": "true", "AUTO_UPDATE": "false", "MODEL": "claude-opus-5-6"}
        return {f"COPILOT_{name}": value for name, value in own.items()} | {
            f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()
        }

    def command(self, prompt, flags):
        return [self.binary, "--allow-all", "--silent", *flags, "-p", prompt]

    def interactive(self):
        (self.config_folder / "config.json").write_text(json.dumps({"trustedFolders": [str(self.workspace)]}))
        return [self.binary, "--allow-all"]

    def interrupt(self, terminal):
        terminal.escape_twice(working="esc esc interrupt")

    def resume(self, session):
        return (f"--resume={session}",)

    def write(self, name, text="x"):
        return ("create", {"path": str(self.workspace / name), "file_text": text})

    def rewrite(self, name, old, new):
        """Its `create` fails on a file that exists."""
        return ("edit", {"path": str(self.workspace / name), "old_str": old, "new_str": new})

    def read(self, name):
        return ("view", {"path": str(self.workspace / name)})

    def shell(self, command):
        return ("bash", {"command": command, "description": "A command"})

    def delegate(self, prompt):
        task = {"agent_type": "general-purpose", "name": "work", "description": "A task", "prompt": prompt}
        return [Step(calls=[("task", task)])]
