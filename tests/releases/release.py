"""A released version, as `python -m tests.releases.record` left it in a folder of its own."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
# A cent a token at every hour, so that no figure depends on when a test runs.
PRICES = """
[prices.models]
deepseek-v4-flash = { input = 0, output = 10000 }
deepseek-flash = { input = 0, output = 10000 }
"""


@dataclass(frozen=True)
class Release:
    folder: Path

    def __str__(self):
        return self.folder.name

    def read(self, name):
        return json.loads((self.folder / f"{name}.json").read_text(encoding="utf-8"))

    def unpack(self, target):
        """Its `bridge/src`, `examples/protect` and example settings, at their paths in the checkout."""
        with zipfile.ZipFile(self.folder / "sources.zip") as archive:
            archive.extractall(target)
        return target

    def unpack_packages(self, target):
        """Its Python packages, whose `install` sets up a mod or hook as that release did."""
        with zipfile.ZipFile(self.folder / "packages.zip") as archive:
            archive.extractall(target)
        return target


RELEASES = [Release(file.parent) for file in sorted(FOLDER.glob("*/sources.zip"))]
WITH_GATEWAY = [release for release in RELEASES if (release.folder / "packages.zip").exists()]
"""The first release guarded only dsh."""
