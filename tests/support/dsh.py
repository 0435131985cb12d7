import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from deepseek_harness import DeepSeekHarness
from deepseek_harness_runtime import bundled_runtime_path

from sidecar.demo.throwaway import QUIET_PATCH, offline

ROOT = Path(__file__).parents[2]
DSH = Path(sys.executable).with_name("dsh")
EDITOR_PATCH = ROOT / "tests/support/editor.patch.yml"
CANCEL_PATCH = ROOT / "tests/support/cancel.patch.yml"
UNPACKED = ROOT / ".venv/dsh-cache"
"""dsh unpacks 80 MB here, where it would otherwise do so into each test's own HOME."""


class Dsh:
    """The real dsh on a scripted model. It loads whatever `sidecar install` put in its home."""

    def __init__(self, home, workspace, model):
        self.home, self.workspace, self.model = home, workspace, model
        workspace.mkdir(parents=True, exist_ok=True)
        self.env = offline(model.url) | {"DSH_HOME": str(home), "PKG_NATIVE_CACHE_PATH": str(UNPACKED)}
        self._harnesses = []

    def sdk(self, patches=(), env=None, **options):
        """A new dsh process, which ends with the test."""
        options.setdefault("cwd", str(self.workspace))
        patches = tuple(map(str, (QUIET_PATCH, *patches)))
        harness = DeepSeekHarness(dsh_home=str(self.home), patches=patches, env=self.env | (env or {}), **options)
        self._harnesses.append(harness)
        return harness

    def headless(self, prompt, patches=(), env=None, program=DSH, cwd=None):
        return self.run(headless_command(prompt, patches, program), env, cwd)

    def run(self, command, env=None, cwd=None):
        return subprocess.run(
            command,
            cwd=cwd or self.workspace,
            env=os.environ | self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def headless_with_run_code(self, prompt):
        """`run_code` starts dsh again inside the sandbox, which hides a checkout in /tmp but never the workspace."""
        runtime = bundled_runtime_path()
        with tempfile.TemporaryDirectory(dir=self.workspace) as copy:
            shutil.copytree(runtime.parent, copy, dirs_exist_ok=True)
            return self.headless(prompt, env={"DSH_TOOLS_MODE": "ptc"}, program=Path(copy, runtime.name))

    def plugin(self, name, source):
        """A patch that loads a plugin of the test's own."""
        folder = self.home.parent / "plugins"
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.mjs").write_text(source)
        patch = folder / f"{name}.yml"
        patch.write_text(json.dumps([{"insert": [{"id": name, "name": f"./{name}.mjs"}]}]))
        return patch

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for harness in self._harnesses:
            harness.close()


def headless_command(prompt, patches=(), program=DSH):
    flags = [part for patch in (QUIET_PATCH, *patches) for part in ("--patch", str(patch))]
    return [str(program), "--profile", "headless", *flags, prompt]


def shown(result):
    """What the sidecar showed in the chat to the person alone."""
    return [data["text"] for data in events(result, "command/done")]


def events(result, kind):
    return [event["data"] for event in result.events if event["type"] == kind]


def text_of(message):
    return "".join(block.get("text", "") for block in message["content"])


def outputs(result):
    """What the model read as each call's result."""
    return [text_of(data["message"]) for data in events(result, "tool/result")]


def denied(result):
    """For each call, whether the sidecar denied it."""
    return [data.get("error", {}).get("code") == "SIDECAR_DENY" for data in events(result, "tool/result")]


def said_by(result, kind):
    """The messages of one source kind: `user`, `sidecar` (notices) or `cordis-host-runner` (followups)."""
    return [text_of(message) for message in events(result, "user/message") if message["source"]["kind"] == kind]


def stop_message(result):
    error = events(result, "turn/end")[-1]["reason"].get("error", {})
    return error["message"] if error.get("code") == "SIDECAR_STOP" else None
