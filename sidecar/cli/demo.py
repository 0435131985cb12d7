"""`sidecar demo`: plays scripted scenes on a real dsh and a throwaway daemon, and prints what happens."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from sidecar.demo import throwaway
from sidecar.demo.dialogue import dialogue
from sidecar.demo.model import ScriptedModel
from sidecar.demo.scenes import SCENES
from sidecar.reports.turns import print_turns
from sidecar.settings import load
from sidecar.store import Store
from sidecar.store.history import Selection
from sidecar.terminal import console


def add_demo(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It runs in a temporary folder, and leaves your dsh home, settings and ledger alone."


def run_demo(options: argparse.Namespace) -> None:
    out = console()
    with TemporaryDirectory(prefix="sidecar-demo-") as name, ScriptedModel() as model:
        folder = Path(name)
        harness = throwaway.harness(folder, model.url)
        out.print("Starting the real dsh, a scripted model and a throwaway daemon.")
        with throwaway.daemon(folder) as paths, harness:
            session = harness.start_session()
            for number, scene in enumerate(SCENES, 1):
                out.print(f"\n{number}. {scene.title}", style="bold cyan")
                out.print(dialogue(session.run(model.script(scene.prompt, scene.steps)).events))
        out.print("\nThe ledger of those turns, as `sidecar turns` shows it", style="bold cyan")
        with Store.open_to_read(paths.store) as store:
            print_turns(store.history.turns(Selection()), load(paths).zone())
    out.print("\nTo guard your own dsh: `sidecar install`, then `sidecar run`.")
