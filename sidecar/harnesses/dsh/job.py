"""Guards one run of dsh with a bridge in a scratch folder, which a `--patch` loads in place of any installed one."""

from pathlib import Path, PurePath

import msgspec

from sidecar.bus.login import Login
from sidecar.errors import SidecarError
from sidecar.harnesses.dsh import patch
from sidecar.harnesses.dsh.home import lay_bridge
from sidecar.protocol import wire

JOB_ROW_ID = "dsh-sidecar-job"
"""dsh 0.1.5 does not boot if two rows have one id."""
LAUNCHERS = ("npx", "pnpm", "pnpx", "bunx", "yarn", "uv", "uvx", "pipx", "env", "timeout", "nice")
OPTIONS_WITH_VALUES = ("--profile", "--from-default-profile", "--patch")


def find_program(command: list[str]) -> int | None:
    """The index of the word that names dsh: the first, or one after a launcher such as `npx`."""
    launched = bool(command) and PurePath(command[0]).name in LAUNCHERS
    for index, word in enumerate(command if launched else command[:1]):
        name = PurePath(word).name.partition("@")[0]
        if name == "dsh" or name.startswith("deepseek-harness-sdk-runtime-"):
            return index
    return None


def guard(
    command: list[str], folder: Path, login: Login, settings: wire.BridgeSettings
) -> tuple[list[str], dict[str, str]]:
    """Lays the bridge under `folder`. Returns the command that loads it, and the variables to add."""
    program = find_program(command)
    if program is None:
        raise SidecarError("the command does not start dsh")
    bridge = folder.absolute() / "dsh-bridge"
    lay_bridge(bridge, login, settings, joined=False)
    rows = [{"id": patch.ROW_ID, "disabled": True}, {"insert": [{"id": JOB_ROW_ID, "name": "./index.js"}]}]
    file = bridge / "job.patch.yml"
    file.write_bytes(msgspec.json.encode(rows))
    at = _end_of_options(command, program + 1)
    # With the variable, a dsh that the job itself starts reaches the same daemon through the installed bridge.
    return [*command[:at], "--patch", str(file), *command[at:]], {"SIDECAR_BRIDGE_HOME": str(bridge)}


def _end_of_options(command: list[str], at: int) -> int:
    """Where dsh's own options end and the profile's begin. The last patch has the last word."""
    if at < len(command) and not command[at].startswith("-"):  # the profile's name
        at += 1
    while at < len(command) and command[at].partition("=")[0] in OPTIONS_WITH_VALUES:
        at += 1 if "=" in command[at] else 2
    return at
