"""Drives the real Gemini CLI."""

import json
import shutil

from tests.harnesses.driver import KEY, Driver, from_npm
from tests.harnesses.model import Step

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "model": {"disableLoopDetection": True},
    "tools": {"useRipgrep": False, "shell": {"enableInteractiveShell": False}},
    "ui": {"useAlternateBuffer": False, "showSpinner": False, "hideBanner": True},
}


class Gemini(Driver):
    name, prompt_mark = "gemini", "Type your message"
    settings_files = ("settings.json", "extensions/dsh-sidecar/hooks/hooks.json")
    retries_need_a_job = retries_need_a_reply = True

    def find_program(self):
        return from_npm(".bin/gemini")

    @property
    def config_folder(self):
        return self.home / ".gemini"

    def prepare(self):
        (self.config_folder / "settings.json").write_text(json.dumps(SETTINGS))
        if not (node := self.home / "bin/node").exists():
            node.symlink_to(shutil.which("node"))
        model = {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": KEY, "GEMINI_MODEL": "gemini-2.5-pro"}
        model["TMPDIR"] = str(self.home)  # for its reports of errors
        return model | {"GEMINI_CLI_NO_RELAUNCH": "1"}  # or it would load all of its code twice

    def configure(self, table, **keys):
        (self.config_folder / "settings.json").write_text(json.dumps(SETTINGS | {table: SETTINGS[table] | keys}))

    def fail_fast(self):
        self.configure("general", maxAttempts=1)

    def command(self, prompt, flags):
        return [self.binary, "--approval-mode", "yolo", *flags, "-p", prompt]

    def interactive(self):
        return [self.binary, "--approval-mode", "yolo"]

    def resume(self, session):
        return ("--resume", session)

    def fork(self, session):
        return ("--session-file", min(self.config_folder.glob(f"tmp/*/chats/session-*-{session[:8]}.jsonl"), key=_age))

    def write(self, name, text="x"):
        return ("write_file", {"file_path": name, "content": text})

    def read(self, name):
        return ("read_file", {"file_path": name})

    def shell(self, command):
        return ("run_shell_command", {"command": command})

    def delegate(self, prompt):
        return [Step(calls=[("invoke_agent", {"agent_name": "generalist", "prompt": prompt})])]


def _age(transcript):
    return json.loads(transcript.read_text().partition("\n")[0])["startTime"]
