"""Drives the real Claude Code."""

import json

from tests.harnesses.driver import KEY, Driver, from_npm
from tests.harnesses.model import USAGE, Step

IDLE_MOD = {
    ".claude-plugin/plugin.json": '{"name": "idle"}',
    "hooks/hooks.json": '{"modules": ["./register.js"]}',
    "hooks/register.js": """export function register(on) {
      on('turn.step', async function* ($, e, next) { return yield* next(e) })
      on('tool.call', ($, e, next) => next(e))
    }""",
}


class ClaudeCode(Driver):
    name, prompt_mark = "claude-code", "❯"
    settings_files = ("settings.json", "skills")
    no_questions = ("--permission-mode", "dontAsk")
    allow = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash,Read,Write,Edit,Agent")

    def find_program(self):
        return from_npm("@anthropic-ai/claude-code-*/claude")

    @property
    def config_folder(self):
        return self.home / ".claude"

    def prepare(self):
        self.model.title.usage = dict.fromkeys(USAGE, 0)  # the mod charges a title, but no log holds its tokens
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

    def install_idle(self):
        for name, text in IDLE_MOD.items():
            file = self.config_folder / "skills/idle" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)

    def interactive(self):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(self.workspace): {"hasTrustDialogAccepted": True}},
        }
        (self.config_folder / ".claude.json").write_text(json.dumps(state))
        return [self.binary, *self.allow]

    def resume(self, session):
        return ("--resume", session)

    def fork(self, session):
        return (*self.resume(session), "--fork-session")

    def subscribe(self):
        self.env["ANTHROPIC_MODEL"] = "claude-opus-5-6"
        self.env |= {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-token-for-a-scripted-model"}

    def windows(self, five_hour, week=None):
        fields = {}
        for name, (used, reset) in {"5h": five_hour, **({"7d": week} if week else {})}.items():
            fields |= {f"{name}-utilization": used if isinstance(used, str) else used / 100, f"{name}-reset": reset}
        return _unified(fields)

    def overage(self, reset):
        return self.windows((100, reset)) | _unified({"status": "rejected", "overage-status": "allowed"})

    def usage_limit(self, reset):
        refusal = _unified({"status": "rejected", "reset": reset, "representative-claim": "five_hour"})
        return Step(status=429, error={"type": "rate_limit_error"}, headers=self.windows((100, reset)) | refusal)

    def fail_fast(self):
        self.env["CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK"] = "1"

    def write(self, name, text="x"):
        return ("Write", {"file_path": str(self.workspace / name), "content": text})

    def read(self, name):
        return ("Read", {"file_path": str(self.workspace / name)})

    def shell(self, command):
        return ("Bash", {"command": command})

    def patient_shell(self, command):
        return ("Bash", {"command": command, "timeout": 600_000})

    def delegate(self, prompt):
        return [Step(calls=[("Agent", {"description": "work", "prompt": prompt, "run_in_background": False})])]


def _unified(fields):
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()}
