"""Drives the real Codex."""

import json
import shlex

from tests.harnesses.driver import KEY, Driver, from_npm
from tests.harnesses.model import Step


class Codex(Driver):
    """Its usual model calls tools from scripts (code mode). In the mode `direct`, an older one calls them itself."""

    name, prompt_mark = "codex", "›"
    settings_files = ("hooks.json", "config.toml")
    modes, mode_for_holds = ("", "direct"), "direct"
    retries_need_a_job = True
    late_steps = 1  # a call can be asked about before the usage of the step that made it is on disk

    @property
    def direct(self):
        return self.mode == "direct"

    @property
    def logs_denials(self):
        return self.direct

    def find_program(self):
        return from_npm("@openai/codex-*/vendor/*/bin/codex")

    @property
    def config_folder(self):
        return self.home / ".codex"

    def prepare(self):
        (self.config_folder / "config.toml").write_text(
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
        model = ("-m", "gpt-5.5") if self.direct else ()
        return [self.binary, "exec", "--skip-git-repo-check", *model, *flags, prompt]

    def interactive(self):
        return [self.binary, "--no-alt-screen"]

    def resume(self, session):
        return ("resume", session)

    def fork(self, session):
        return ("fork", session)

    def windows(self, five_hour, week=None):
        headers = {}
        for name, minutes, window in (("primary", 300, five_hour), ("secondary", 10_080, week)):
            fields = {"used-percent": window[0], "window-minutes": minutes, "reset-at": window[1]} if window else {}
            headers |= {f"x-codex-{name}-{field}": value for field, value in fields.items()}
        return headers

    def overage(self, reset):
        balance = {"has-credits": "true", "unlimited": "false", "balance": 25}
        return self.windows((100, reset)) | {f"x-codex-credits-{name}": value for name, value in balance.items()}

    def usage_limit(self, reset):
        error = {"type": "usage_limit_reached", "resets_at": reset}
        return Step(status=429, error=error, headers=self.windows((100, reset)))

    def fail_fast(self):
        config, line = self.config_folder / "config.toml", 'wire_api = "responses"\n'
        config.write_text(config.read_text().replace(line, f"{line}stream_max_retries = 0\nrequest_max_retries = 0\n"))

    def patch(self, body):
        patch = f"*** Begin Patch\n{body}\n*** End Patch"
        if self.direct:
            return ("apply_patch", patch)
        return ("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")

    def write(self, name, text="x"):
        return self.patch(f"*** Add File: {name}\n+{text}")

    def read(self, name):
        return self.shell(f"cat {shlex.quote(name)}")

    def shell(self, command):
        arguments = {"cmd": command, "login": False}
        if self.direct:
            return ("exec_command", arguments)
        return ("exec", f"text(await tools.exec_command({json.dumps(arguments)}))")

    def delegate(self, prompt):
        """The mode `direct` has no subagents."""
        if self.direct:
            return []
        return [
            Step(calls=[("collaboration.spawn_agent", {"task_name": "work", "message": prompt})]),
            Step(calls=[("collaboration.wait_agent", {"timeout_ms": 60_000})]),
        ]
