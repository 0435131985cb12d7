"""Windows is not supported, and both ways of installing say what to use there."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
POSIX_ONLY = "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'termios', 'pwd', 'uvloop']))"


def on_windows(imports, call):
    script = f"{POSIX_ONLY}; {imports}; sys.platform = 'win32'; sys.exit({call})"
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)


def test_a_wheel_installs_without_uvloop_and_its_command_names_wsl():
    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert [each.name for each in needed if each.marker and not each.marker.evaluate({"sys_platform": "win32"})] == [
        "inotify-simple",
        "uvloop",
    ]

    run = on_windows("from sidecar.cli import main", "main(['run'])")
    assert (run.returncode, run.stderr.count("\n"), "WSL" in run.stderr) == (1, 1, True)


def test_a_build_from_source_names_wsl():
    hook = "BridgeHook('.', {}, None, None, '.', 'wheel')"
    run = on_windows("from hatch_build import BridgeHook", f"{hook}.initialize('', {{}})")
    assert (run.returncode, run.stderr.count("\n"), "WSL" in run.stderr) == (1, 1, True)
