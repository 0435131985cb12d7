"""Bundles the bridge into `sidecar/_bridge` and the web page into `sidecar/_page`, so that a wheel needs no Node."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NODE_MAJOR = 20


def node_major() -> int:
    if not (shutil.which("node") and shutil.which("npm")):
        return 0
    return int(subprocess.check_output(["node", "--version"], text=True).lstrip("v").split(".")[0])


class BridgeHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name != "wheel":
            return
        if sys.platform == "win32":
            raise SystemExit("dsh-sidecar runs on Linux and macOS. On Windows, install it and your agents in WSL.")
        if node_major() < NODE_MAJOR:
            raise SystemExit(
                f"Building dsh-sidecar needs Node {NODE_MAJOR} or later and npm on PATH, to bundle the dsh plugin. "
                "Install them, or install a built wheel, which needs neither."
            )
        bridge = Path(self.root, "bridge")
        if not (bridge / "node_modules").is_dir():
            subprocess.run(["npm", "ci", "--omit=dev"], cwd=bridge, check=True)
        subprocess.run(["node", "build.js"], cwd=bridge, check=True)
