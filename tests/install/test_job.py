"""One run of dsh under a bridge in a scratch folder."""

import pytest

from sidecar.demo.model import calls
from sidecar.demo.tools import write
from sidecar.harnesses.dsh import job
from sidecar.harnesses.dsh.harness import Dsh
from sidecar.harnesses.dsh.traits import TRAITS
from sidecar.settings import load
from sidecar.settings.bridge import bridge_settings
from tests.releases.old_bridge import OldBridge
from tests.releases.release import RELEASES
from tests.support.dsh import headless_command


def guarded(sidecar, command, folder):
    return job.guard(command, folder, sidecar.login(), bridge_settings(load(sidecar.paths), TRAITS))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("dsh headless", "dsh"),
        ("/opt/bin/dsh --profile headless", "--json task"),
        ("dsh headless --patch a.yml --patch=b.yml", "task --patch"),
        ("npx -y @deepseek-ai/dsh@0.1.5 --profile=headless", "task"),
        ("uv run dsh web", ""),
    ],
)
def test_the_patch_goes_last_among_the_options_of_dsh_itself(sidecar, tmp_path, before, after):
    command = before.split() + after.split()
    changed, _ = guarded(sidecar, command, tmp_path)

    assert Dsh().runs(command)
    assert changed == [*before.split(), "--patch", str(tmp_path / "dsh-bridge/job.patch.yml"), *after.split()]


@pytest.mark.parametrize("command", ["", "echo dsh", "claude -p dsh", "npx other", "dshell"])
def test_other_commands_are_not_taken_for_dsh(command):
    assert not Dsh().runs(command.split())


@pytest.mark.parametrize("installed", ["none", "current", *RELEASES], ids=str)
def test_exactly_one_bridge_guards_a_job_whatever_is_installed(sidecar, dsh, model, tmp_path, installed):
    sidecar.configure("[bridge]\ndeadline_ms = 20000\n[budget]\nmax_files = 1")
    if installed == "current":
        sidecar.cli("install")
    elif installed in RELEASES:
        OldBridge(installed, tmp_path / "released").install(sidecar)
    sidecar.start()
    patch = sidecar.dsh_home / "cordis.patch.yml"
    before = patch.exists() and patch.read_bytes()

    command = headless_command(model.script("work", [calls(write("a"), write("b"))]))
    done = dsh.run(*guarded(sidecar, command, tmp_path / "job"))

    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")
    assert [path.name for path in dsh.workspace.iterdir()] == ["a"]
    assert [turn["modelCalls"] for turn in sidecar.turns(1)] == [2]
    assert [(d["command"], d["status"]) for d in sidecar.decisions()] == [("deny", "applied")]
    assert (patch.exists() and patch.read_bytes()) == before
