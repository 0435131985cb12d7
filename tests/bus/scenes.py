import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

SCENES = Path(__file__).with_name("scenes.js")


def folder_of(sidecar):
    return sidecar.dsh_home / "sidecar"


@contextmanager
def playing(sidecar, scene, wrapper=()):
    """The real bridge in a process of its own, in one of the scenes of scenes.js."""
    command = [*wrapper, "node", SCENES, folder_of(sidecar), scene]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def said(process):
    return json.loads(process.stdout.readline() or "null")


def play(sidecar, scene, wrapper=()):
    with playing(sidecar, scene, wrapper) as process:
        fact = said(process)
        process.wait(60)
        return fact
