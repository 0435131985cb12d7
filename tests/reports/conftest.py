import json
from contextlib import closing

import pytest

from policies.record import SlowCall, TurnRecord
from sidecar import cli
from sidecar.store.format_2 import slowest_calls
from tests.support.rig import Rig


class HookFolder:
    """The real engine on a real store, and the command line reading it, all in this process and with no daemon."""

    def __init__(self, home, rig, capsys):
        self.home, self.rig, self._capsys = home, rig, capsys
        self.configure("")

    def configure(self, toml):
        toml = toml if "timezone" in toml else f'timezone = "UTC"\n{toml}'
        (self.home / "sidecar.toml").write_text(f"{toml}\n{self.rig.store_toml}")
        self.rig.configure(toml)

    def record(self, session="s", turn=1, **fields):
        fields["slowest_calls"] = tuple(SlowCall(**call) for call in slowest_calls(fields.get("slowest", ())))
        self.rig.store.turns.save(
            "sidecar", TurnRecord(**{"at": self.rig.now, "session": session, "turn": turn} | fields)
        )

    def run(self, *args, status=0):
        self._capsys.readouterr()
        try:
            code = cli.main(list(map(str, args)))
        except SystemExit as refusal:
            code = refusal.code
        printed = self._capsys.readouterr()
        assert code == status, printed
        return printed

    def text(self, *args):
        """With white space collapsed, so that neither padding nor wrapping matters."""
        return " ".join(self.run(*args).out.split())

    def json(self, *args, type=None):  # noqa: A002 - the field's name
        lines = map(json.loads, self.run(*args, "--json").out.split("\n")[:-1])
        return [line for line in lines if type in (None, line.get("type"))]


@pytest.fixture
def desk(tmp_path, monkeypatch, capsys, database):
    monkeypatch.setenv("SIDECAR_HOME", str(tmp_path))
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    monkeypatch.setenv("COLUMNS", "80")
    with closing(Rig(tmp_path / "sidecar.db", database=database)) as rig:
        # The commands read the rig's clock, so that no test depends on the hour at which it runs.
        monkeypatch.setattr("sidecar.reports.history.now_ms", lambda: rig.now)
        monkeypatch.setattr("sidecar.store.states.now_ms", lambda: rig.now)
        yield HookFolder(tmp_path, rig, capsys)
