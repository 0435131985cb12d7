"""Records a release for the tests in this folder: `python -m tests.releases.record PATH_TO_CHECKOUT`.

The checkout needs its `.venv` and a built bridge, and this machine needs Mosquitto. The recording goes into a folder
named after the commit. Once committed, it is never recorded again to make a test pass.
"""

import argparse
import json
import os
import subprocess
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.releases import usage
from tests.releases.record_frames import record_frames
from tests.releases.record_store import record_store
from tests.releases.release import FOLDER
from tests.support.sidecar import Sidecar

SOURCES = ("bridge/src", "examples/protect", *usage.EXAMPLES)
PACKAGES = ("sidecar", "policies")


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def spread(value, depth):
    """JSON with a line for each item down to `depth`, and the rest compact."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, list):
        return "[\n" + ",\n".join(spread(item, 0) for item in value) + "\n]"
    return "{\n" + ",\n".join(f"{json.dumps(key)}: {spread(item, depth - 1)}" for key, item in value.items()) + "\n}"


def pack(checkout, paths, target):
    with zipfile.ZipFile(target, "w") as archive:
        for name in output("git", "-C", checkout, "ls-files", *paths).splitlines():
            archive.writestr(zipfile.ZipInfo(name), (checkout / name).read_bytes(), zipfile.ZIP_DEFLATED)


def record(checkout, scratch):
    """The text of each file, by name."""
    command = (checkout / ".venv/bin/sidecar",)
    dump, store = record_store(scratch / "store", command)
    frames, observed, installed = record_frames(scratch / "frames", command)
    sidecar = Sidecar(scratch / "usage", command=command)
    contents = {
        "store": (store, 3),
        "frames": (frames, 2),
        "observed": (observed, 2),
        "installed": (installed, 1),
        "commands": ({name: usage.offered(sidecar, name) for name in ["", *usage.commands(sidecar)]}, 1),
        "settings": (usage.settings(sidecar, checkout), 1),
        "policies": (json.loads(output(checkout / ".venv/bin/python", "-I", "-B", FOLDER / "interface.py")), 1),
    }
    return {"store.sql": dump} | {f"{name}.json": spread(*content) + "\n" for name, content in contents.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    checkout = parser.parse_args().checkout.resolve()
    os.environ.pop("PYTHONPATH", None)  # it could put today's code in the release's place
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        files = record(checkout, scratch)
    for name, text in files.items():
        if str(scratch) in text or str(checkout) in text:
            raise SystemExit(f"{name} would hold a path of this machine; nothing was written")
    folder = FOLDER / output("git", "-C", checkout, "rev-parse", "--short=7", "HEAD").strip()
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    pack(checkout, SOURCES, folder / "sources.zip")
    pack(checkout, PACKAGES, folder / "packages.zip")
    print(f"Recorded {folder}.")


if __name__ == "__main__":
    main()
