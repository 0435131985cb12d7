"""`sidecar demo`: plays scripted scenes on a real dsh and a throwaway daemon, and prints what happens."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.padding import Padding

from sidecar.demo import throwaway
from sidecar.demo.damage import Person
from sidecar.demo.dialogue import dialogue
from sidecar.demo.model import ScriptedModel
from sidecar.demo.scenes import DAMAGE, SCENES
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
            person, scenes = Person(folder), [*SCENES]
            if shutil.which("git"):
                person.work()
                scenes.insert(0, DAMAGE)
            else:
                out.print("Checkpoints need git, so the scene in which damage is undone is left out.")
            for number, scene in enumerate(scenes, 1):
                out.print(f"\n{number}. {scene.title}", style="bold cyan")
                out.print(dialogue(session.run(model.script(scene.prompt, scene.steps)).events))
                for command, printed in person.undo() if scene is DAMAGE else ():
                    out.print(f"\n  $ {command}", style="bold")
                    out.print(Padding.indent(printed.rstrip(), 2))
        out.print("\nThe ledger of those turns, as `sidecar turns` shows it", style="bold cyan")
        with Store.open_to_read(paths.store) as store:
            print_turns(store.history.turns(Selection()), load(paths).zone())
    out.print("\nTo guard your own agents, run `sidecar setup`.")
