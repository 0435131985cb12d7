"""All harnesses at once, guarded by `sidecar setup` from a wheel that is installed outside the checkout."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.harnesses.checks import PRICES
from tests.harnesses.drivers import DRIVERS
from tests.support.browser import chromium
from tests.support.dsh import ROOT
from tests.support.sidecar import PATIENT
from tests.ui.page import opened, section, serving


@pytest.fixture
def wheel_command(folder):
    """The dependencies are borrowed from this environment, whose link to the checkout is not followed."""
    tools, venv = Path(sys.executable).parent, folder / "venv"
    subprocess.run([tools / "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [tools / "uv", "pip", "install", "--offline", "--no-cache", "--no-deps", "--python", venv]
    subprocess.run([*install, *folder.glob("*.whl")], cwd=folder, check=True)
    borrowed = "\n".join(each for each in sys.path if each.endswith("site-packages"))
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(borrowed)
    where = subprocess.check_output([venv / "bin/python", "-c", "import sidecar; print(sidecar.__file__)"], cwd=folder)
    assert where.decode().startswith(str(venv))
    return (venv / "bin/sidecar",)


def test_one_day_cap_holds_over_all_harnesses_and_the_page_shows_it(wheel_command, sidecar, folder, monkeypatch):
    sidecar.command = wheel_command
    monkeypatch.chdir(folder)
    sidecar.configure(f"[spend]\nmax_usd_per_day = 1.2\n[budget]\nmax_files = 99\n{PRICES}\n{PATIENT}")
    all_running = threading.Barrier(len(DRIVERS), timeout=120)

    def run(agent):
        steps = agent.writes(30)
        steps[0].before = all_running.wait
        return agent.run(steps)

    with ExitStack() as stack, ThreadPoolExecutor(len(DRIVERS)) as pool:
        agents = [stack.enter_context(driver(sidecar)) for driver in DRIVERS.values()]
        sidecar.cli("setup", "--yes", "--no-service")
        sidecar.start()
        runs = list(pool.map(run, agents))
        turns = sidecar.turns(len(agents))

    assert all("max_usd_per_day" in each.stdout + each.stderr for each in runs)
    assert {turn["harness"]: turn["stoppedBy"] for turn in turns} == dict.fromkeys(DRIVERS, "spend")
    steps_past_the_cap = sum(1 + agent.late_steps for agent in agents)
    assert 1.2 <= sum(float(turn["costUsd"]) for turn in turns) <= 1.2 + steps_past_the_cap * 0.1 + 1e-9

    sidecar.kill()  # the drivers have ended all that had their home
    sidecar.start()
    no_node = {"PATH": str(wheel_command[0].parent)}
    with serving(sidecar, env=no_node) as address, chromium() as browser, opened(browser, address) as page:
        expect(section(page, "Caps and usage")).to_contain_text("of $1.20")
        expect(section(page, "Needs you").get_by_role("listitem").first).to_contain_text("Spend cap reached")
        page.get_by_role("link", name="Spending").click()
        expect(section(page, "By harness").get_by_role("link")).to_have_count(len(agents))
