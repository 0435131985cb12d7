"""All three harnesses at once, guarded by a wheel that is installed outside the checkout."""

import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sidecar.demo.model import ScriptedModel, calls
from sidecar.demo.tools import write
from tests.harnesses.checks import PATIENT, PRICES
from tests.harnesses.model import Step
from tests.support.dsh import ROOT, Dsh
from tests.support.home import adopt
from tests.support.waiting import after


@pytest.fixture
def wheel_command(folder):
    """The dependencies are borrowed from this environment, whose link to the checkout is not followed."""
    tools, venv = Path(sys.executable).parent, folder / "venv"
    subprocess.run([tools / "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [tools / "uv", "pip", "install", "--offline", "--no-cache", "--no-deps", "--python", venv]
    subprocess.run([*install, *folder.glob("*.whl")], cwd=folder, check=True)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output([venv / "bin/python", "-c", "import sidecar; print(sidecar.__file__)"], cwd=folder)
    assert where.decode().startswith(str(venv))
    return (venv / "bin/sidecar",)


@pytest.mark.timeout(300)
def test_one_day_cap_holds_over_dsh_claude_code_and_codex(wheel_command, claude, codex, folder, monkeypatch):
    sidecar = claude.sidecar
    sidecar.command = wheel_command
    adopt(sidecar.env, monkeypatch)
    monkeypatch.chdir(folder)
    sidecar.configure(f"[spend]\nmax_usd_per_day = 1.2\n[budget]\nmax_files = 99\n{PRICES}\n{PATIENT}")
    for name in ("dsh", "claude-code", "codex"):
        sidecar.cli("install", "--harness", name, "--trust")
    sidecar.start()
    all_running = threading.Barrier(3, timeout=120)

    def run(agent):
        steps = [Step(calls=[agent.write(f"{n}.txt")]) for n in range(30)]
        steps[0].before = all_running.wait
        return agent.run(steps)

    with ScriptedModel() as model, Dsh(sidecar.dsh_home, folder / "work", model) as dsh, ThreadPoolExecutor() as pool:
        runs = pool.map(run, (claude, codex))
        steps = [calls(write(f"{n}.txt")) for n in range(30)]
        runs = [dsh.headless(model.script("work", [after(all_running.wait, steps[0]), *steps[1:]])), *runs]

    assert all("max_usd_per_day" in each.stdout + each.stderr for each in runs)
    turns = sidecar.turns(3)
    assert {turn["harness"]: turn["stoppedBy"] for turn in turns} == dict.fromkeys(
        ("dsh", "claude-code", "codex"), "spend"
    )
    # Each may have one step under way when the cap is reached, and Codex one more.
    assert 1.2 <= sum(float(turn["costUsd"]) for turn in turns) <= 1.2 + 4 * 0.1 + 1e-9
