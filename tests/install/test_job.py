"""Finding the harness in a job's command line, and one run of dsh under a bridge in a scratch folder."""

from contextlib import nullcontext

import pytest

from sidecar.demo.model import calls
from sidecar.demo.tools import write
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.harnesses.dsh.harness import Dsh
from sidecar.harnesses.dsh.traits import TRAITS
from sidecar.job.command_line import find_harness, guard_command
from sidecar.settings import load
from sidecar.settings.bridge import bridge_settings
from tests.releases.old_bridge import OldBridge
from tests.releases.release import RELEASES
from tests.support.dsh import headless_command


def guarded(sidecar, command, folder):
    environment = Dsh().prepare_job(folder, sidecar.login(), bridge_settings(load(sidecar.paths), TRAITS))
    return guard_command(command, [Dsh()], folder), environment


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

    assert guard_command(changed, [Dsh()], tmp_path) == changed
    assert changed == [*before.split(), "--patch", str(tmp_path / "dsh-bridge/job.patch.yml"), *after.split()]


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("claude -p dsh", ("claude-code", 0)),
        ("timeout -s KILL 1.5h env A=/x/dsh nice -n 5 /opt/codex exec", ("codex", 9)),
        ("npx -y @anthropic-ai/claude-code@latest -p hi", ("claude-code", 2)),
        ("npx -p @openai/codex codex exec", ("codex", 3)),
        ("uvx --from deepseek-harness dsh headless", ("dsh", 3)),
        *((other, None) for other in ("", "echo dsh", "npx -y other dsh", "dshell", "timeout 9 ./run.sh codex")),
        *((other, None) for other in ("npm install -g @openai/codex", "uv pip install dsh", "npm i --save codex")),
    ],
)
def test_a_harness_is_found_behind_launchers_and_not_among_other_arguments(command, found):
    match = find_harness(command.split(), [load() for load in HARNESSES.values()])
    assert (match and (match[0].traits.name, match[1])) == found


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--safe-mode"], "--safe-mode"),
        ([], "disableAllHooks in .*settings.json"),
        (["--restricted", '--settings={"disableAllHooks":true}'], "disableAllHooks in --settings"),
        (["--settings", '{"disableAllHooks":false}'], ""),
        (["--setting-sources", "project", "--", "--bare"], ""),
    ],
)
def test_claude_code_is_refused_only_where_no_mod_would_load(tmp_path, monkeypatch, arguments, named):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.json").write_text('{"disableAllHooks": true}')

    with pytest.raises(SidecarError, match=named) if named else nullcontext():
        assert HARNESSES["claude-code"]().guard_arguments(arguments, tmp_path) == arguments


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

    assert (done.returncode, done.stdout) == (0, "done\n")
    (remedy,) = done.stderr.splitlines()
    assert remedy.startswith("dsh-sidecar: To go past the change budget, run `sidecar allow ")
    assert [path.name for path in dsh.workspace.iterdir()] == ["a"]
    assert [turn["modelCalls"] for turn in sidecar.turns(1)] == [2]
    assert [(d["command"], d["status"]) for d in sidecar.decisions()] == [("deny", "applied")]
    assert (patch.exists() and patch.read_bytes()) == before
