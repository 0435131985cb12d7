"""Starts a throwaway daemon and a real dsh for the demo, with homes of their own in one folder."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import requires
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from sidecar.demo.ports import free_port
from sidecar.errors import SidecarError
from sidecar.paths import Paths

if TYPE_CHECKING:
    from deepseek_harness import DeepSeekHarness

SDK = "deepseek-harness-sdk"
QUIET_PATCH = Path(__file__).with_name("quiet.patch.yml")


def offline(model_url: str) -> dict[str, str]:
    """Returns the environment in which dsh speaks to a scripted model and to nothing else."""
    return {
        "DEEPSEEK_BASE_URL": model_url,
        "DEEPSEEK_API_KEY": "none",
        "DSH_TELEMETRY_DISABLED": "1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def daemon(folder: Path) -> Iterator[Paths]:
    """Runs `sidecar install` and `sidecar run`, as a user would."""
    paths = Paths(folder / "sidecar.toml", folder)
    paths.settings.write_text(f"[resume]\nfirst_wait_ms = 2000\n[broker]\nport = {free_port()}\n")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SIDECAR_", "NOTIFY_"))}
    env |= {"SIDECAR_HOME": str(folder), "DSH_HOME": str(folder / "dsh")}
    command = [sys.executable, "-m", "sidecar"]
    if subprocess.run([*command, "install"], env=env, cwd=folder, stdout=subprocess.DEVNULL).returncode:
        raise SidecarError("the demo could not install its bridge")
    with subprocess.Popen([*command, "run"], env=env, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            if not any(msgspec.json.decode(line)["event"] == "ready" for line in process.stdout or ()):
                raise SidecarError("the demo's daemon did not start")
            yield paths
        finally:
            process.terminate()
            process.communicate()


def harness(folder: Path, model_url: str) -> "DeepSeekHarness":
    try:
        from deepseek_harness import DeepSeekHarness
    except ModuleNotFoundError:
        sdk = next(each.partition(";")[0] for each in requires("dsh-sidecar") or () if each.startswith(SDK))
        raise SidecarError(
            f"the demo needs dsh in the sidecar's own Python environment. Add it with `pipx inject dsh-sidecar {sdk}`, "
            f"or with pip there: `pip install {sdk}`"
        ) from None
    workspace = folder / "project"
    workspace.mkdir()
    # dsh unpacks native modules into both.
    env = offline(model_url) | {"TMPDIR": str(folder), "PKG_NATIVE_CACHE_PATH": str(folder)}
    return DeepSeekHarness(dsh_home=str(folder / "dsh"), cwd=str(workspace), patches=(str(QUIET_PATCH),), env=env)
