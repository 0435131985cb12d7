import json
from dataclasses import dataclass

import pytest

from sidecar.cli import main


@dataclass
class Printed:
    status: int
    out: str
    err: str

    @property
    def prose(self):
        return " ".join(self.out.split())


class Replay:
    """`sidecar replay` in this process, on the logs of a scratch dsh home."""

    def __init__(self, folder, capsys):
        self.home, self.logs, self._capsys = folder / "home", folder / "dsh/sessions", capsys
        self.home.mkdir()
        self.configure("")

    def configure(self, toml):
        (self.home / "sidecar.toml").write_text(f'timezone = "UTC"\n{toml}')

    def __call__(self, *logs, args=()):
        for log in logs:
            log.save(self.logs)
        return Printed(main(["replay", *map(str, args)]), *self._capsys.readouterr())

    def json(self, *logs):
        return [json.loads(line) for line in self(*logs, args=["--json"]).out.splitlines()]

    def commands(self, *logs):
        return [(c["session"], c["call_id"], c["policy"], c["command"]) for c in self.json(*logs)]


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SIDECAR_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    monkeypatch.setenv("COLUMNS", "80")
    return Replay(tmp_path, capsys)
