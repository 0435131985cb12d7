"""Guards one run of dsh with a bridge in a scratch folder, which a `--patch` loads in place of any installed one."""

from pathlib import Path

import msgspec

from sidecar.bus.login import Login
from sidecar.harnesses.dsh import patch
from sidecar.harnesses.dsh.home import lay_bridge
from sidecar.protocol import wire

JOB_ROW_ID = "dsh-sidecar-job"
"""dsh 0.1.5 does not boot if two rows have one id."""
OPTIONS_WITH_VALUES = ("--profile", "--from-default-profile", "--patch")
NO_AGENT = ("plugin", "--version", "-V", "--help", "-h")
"""First arguments that start no agent."""


def prepare(folder: Path, login: Login, settings: wire.BridgeSettings) -> dict[str, str]:
    """Lays the bridge and its patch under `folder`. Returns the variables to add."""
    file = _patch_file(folder)
    lay_bridge(file.parent, login, settings, joined=False)
    rows = [{"id": patch.ROW_ID, "disabled": True}, {"insert": [{"id": JOB_ROW_ID, "name": "./index.js"}]}]
    file.write_bytes(msgspec.json.encode(rows))
    # With the variable, a dsh that gets no patch reaches the same daemon through the installed bridge.
    return {"SIDECAR_BRIDGE_HOME": str(file.parent)}


def with_patch(arguments: list[str], folder: Path) -> list[str]:
    if arguments and arguments[0] in NO_AGENT:
        return arguments
    at = _end_of_options(arguments, 0)
    return [*arguments[:at], "--patch", str(_patch_file(folder)), *arguments[at:]]


def _patch_file(folder: Path) -> Path:
    return folder.absolute() / "dsh-bridge" / "job.patch.yml"


def _end_of_options(command: list[str], at: int) -> int:
    """Where dsh's own options end and the profile's begin. The last patch has the last word."""
    if at < len(command) and not command[at].startswith("-"):  # the profile's name
        at += 1
    while at < len(command) and command[at].partition("=")[0] in OPTIONS_WITH_VALUES:
        at += 1 if "=" in command[at] else 2
    return at
