"""Lists the demo's scenes: each one's prompt, and the scripted model's replies."""

from typing import NamedTuple

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, read, write


class Scene(NamedTuple):
    title: str
    prompt: str
    steps: list[Reply]


DAMAGE = Scene(
    "An agent destroys your uncommitted work",
    "Tidy up this project.",
    [
        calls(read("README.md")),
        Reply("I will start afresh.", (write("README.md", "TODO\n"),)),
        calls(bash("git checkout app.py && git clean -fdx")),
        Reply("All tidy."),
    ],
)
"""dsh runs a command only where it has a sandbox. Elsewhere the write still leaves something to undo."""

SCENES = (
    Scene(
        "A reply is cut off",
        "Explain how this project is built.",
        [Reply("The build has two stages. The first one", cut_off=True), Reply("compiles, and the second one links.")],
    ),
    Scene(
        "An agent changes too much",
        "Add a module for each of our 13 services.",
        [
            Reply("First the core services.", tuple(write(f"service_{n}.py") for n in range(1, 8))),
            Reply("Now the other six.", tuple(write(f"service_{n}.py") for n in range(8, 14))),
            Reply("Twelve modules are done and one remains. Shall I go on?"),
        ],
    ),
    Scene(
        "A call keeps failing",
        "Follow the steps in the deployment notes.",
        [*[calls(read("DEPLOY.md"))] * 3, Reply("There is no DEPLOY.md. Where are the notes?")],
    ),
    Scene(
        "The provider is down for longer than dsh tries",
        "Summarise today's work.",
        [*[Reply(status=503)] * 6, Reply("Twelve modules are written, and the deployment notes are missing.")],
    ),
)
