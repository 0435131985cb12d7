"""A release's bridge, bundled from its sources and installed as that release installed it."""

import json
import os
import subprocess

from tests.support.dsh import ROOT

MODULES = ROOT / "bridge/node_modules"
BANNER = "import{createRequire as __require}from'node:module';const require=__require(import.meta.url);"


class OldBridge:
    """The half that runs inside dsh. The web GUI's half is not kept."""

    def __init__(self, release, folder):
        self.release, self.bundle = release, folder / "index.js"
        entry = release.unpack(folder) / "bridge/src/index.js"
        flags = ["--bundle", "--minify", "--platform=node", "--format=esm", f"--banner:js={BANNER}"]
        subprocess.run(
            [MODULES / ".bin/esbuild", entry, *flags, f"--outfile={self.bundle}", "--log-level=warning"],
            env=os.environ | {"NODE_PATH": str(MODULES)},
            check=True,
        )

    def install(self, sidecar):
        folder, login = sidecar.dsh_home / "sidecar", sidecar.login()
        folder.mkdir(parents=True)
        for name, text in self.release.read("installed").items():
            (sidecar.dsh_home / name).write_text(text)
        (folder / "index.js").write_bytes(self.bundle.read_bytes())
        saved = json.loads((folder / "bridge.json").read_text())
        (folder / "bridge.json").write_text(json.dumps(saved | {"url": login.url, "password": login.password}))
