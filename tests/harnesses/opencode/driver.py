"""Drives the real opencode."""

import json

from tests.harnesses.driver import KEY, Driver, from_npm
from tests.harnesses.model import Step

MODEL = "claude-opus-5-6"
SWITCHED_OFF = (
    "AUTOUPDATE",
    "CLAUDE_CODE",
    "DEFAULT_PLUGINS",
    "EXTERNAL_SKILLS",
    "FFF",
    "LSP_DOWNLOAD",
    "MODELS_FETCH",
)
IDLE_PLUGIN = """const names = ['chat.message', 'chat.params', 'tool.execute.before', 'tool.execute.after', 'event']
export const Idle = async () => Object.fromEntries(names.map((name) => [name, async () => {}]))"""


class Opencode(Driver):
    name, prompt_mark = "opencode", "Ask anything"
    settings_files = ("plugins",)
    own_retries = 5
    prints_denials = True

    def find_program(self):
        return from_npm("opencode-*-*64/bin/opencode")

    @property
    def config_folder(self):
        return self.home / ".config" / "opencode"

    def prepare(self):
        # With these two it takes its plugin library for installed, and does not wait for a registry.
        (self.config_folder / "node_modules").mkdir()
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        (self.config_folder / "package-lock.json").write_text(json.dumps(lock))
        (self.home / "no-models.json").write_text("{}")  # its own catalogue takes a second to load
        self.configure()
        return {f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF} | {
            "OPENCODE_CONFIG": str(self.home / "opencode.json"),
            "OPENCODE_MODELS_PATH": str(self.home / "no-models.json"),
            "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1",
            "BUN_JSC_useDFGJIT": "0",  # in so short a run, optimising costs more than it saves
            "TMPDIR": str(self.home),
        }

    def configure(self, model=MODEL, **settings):
        """Writes its settings. Titles are off, since the plugin can only estimate them."""
        models = {model: {"limit": {"context": 200_000, "output": 32_000}}}
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}
        usual = {
            "$schema": "https://opencode.ai/config.json",
            "model": f"anthropic/{model}",
            "provider": {"anthropic": {"npm": "@ai-sdk/anthropic", "options": options, "models": models}},
            "agent": {"title": {"disable": True}},
            "permission": "allow",
            "snapshot": False,
        }
        (self.home / "opencode.json").write_text(json.dumps(usual | settings))

    def start(self, steps, *flags, **options):
        for step in steps:
            if step.status != 200:
                step.headers = {"retry-after-ms": 1} | step.headers  # or its own retries take a minute
        return super().start(steps, *flags, **options)

    def command(self, prompt, flags):
        return [self.binary, "run", *flags, prompt]

    def install_idle(self):
        (self.config_folder / "plugins").mkdir()
        (self.config_folder / "plugins/idle.js").write_text(IDLE_PLUGIN)

    def interactive(self):
        return [self.binary]

    def interrupt(self, terminal):
        terminal.escape_twice(working="esc interrupt")

    def resume(self, session):
        return ("--session", session)

    def fork(self, session):
        return (*self.resume(session), "--fork")

    def write(self, name, text="x"):
        return ("write", {"filePath": str(self.workspace / name), "content": text})

    def read(self, name):
        return ("read", {"filePath": str(self.workspace / name)})

    def shell(self, command):
        return ("bash", {"command": command})

    def patient_shell(self, command):
        return ("bash", {"command": command, "timeout": 600_000})

    def delegate(self, prompt):
        return [Step(calls=[("task", {"description": "work", "prompt": prompt, "subagent_type": "general"})])]
