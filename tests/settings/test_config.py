import json
from pathlib import Path

import pytest

from sidecar.cli import main
from sidecar.settings import load, parse

CONFIG = Path(__file__).parents[2] / "config"
PLUGIN = """
from msgspec import Struct
from policies.policy import Policy, Table

class Settings(Table, frozen=True):
    api_token: str = ""
    max_tokens: int = 5

POLICY = Policy("pager", lambda settings, state, event: (state, ()), Settings, Struct, ())
"""


@pytest.fixture
def config(sidecar, monkeypatch, capsys):
    monkeypatch.setenv("SIDECAR_HOME", str(sidecar.home))

    def run(*flags, status=0):
        assert main(["config", *flags]) == status
        return capsys.readouterr()

    return run


def test_the_settings_in_force_are_printed_as_a_file_that_means_the_same(sidecar, config):
    sidecar.configure(
        'continue.text = "继续\\u001b[2J"\nspend.max_usd_per_day = 2.5\nprices.holidays = [2026-10-01]\n'
        'prices.models."v4.1" = { input = 1, output = 2 }\ntools.save = { kind = "write", path = "to" }\ntools.x = {}'
    )

    shown = config().out

    assert shown.startswith(f"# {sidecar.paths.settings} is valid.")
    assert "\x1b" not in shown
    assert "max_files = 12" in shown
    assert parse(shown).in_force() == load(sidecar.paths).in_force()
    spend = json.loads(config("--json").out)["spend"]
    assert (spend["max_usd_per_day"], spend["max_usd_per_month"]) == (2.5, None)


def test_without_a_file_it_says_where_one_belongs_and_creates_nothing(sidecar, config):
    sidecar.paths.settings.unlink()
    assert f"{sidecar.paths.settings} does not exist, so the defaults hold" in config().out
    assert config("--path").out == f"{sidecar.paths.settings}\n"
    assert list(sidecar.home.iterdir()) == []


def test_a_named_file_is_checked(config, tmp_path):
    (tmp_path / "new.toml").write_text("stop.after_denials = 0")
    out, err = config("--config", str(tmp_path / "new.toml"), status=1)
    assert not out
    assert "new.toml: stop.after_denials = 0 is not allowed" in err


def test_no_secret_is_shown(sidecar, config, monkeypatch, tmp_path):
    (tmp_path / "pager.py").write_text(PLUGIN)
    (tmp_path / "pager-1.dist-info").mkdir()
    (tmp_path / "pager-1.dist-info/METADATA").write_text("Name: pager\nVersion: 1\n")
    (tmp_path / "pager-1.dist-info/entry_points.txt").write_text("[dsh_sidecar.policies]\npager = pager:POLICY\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SIDECAR_BROKER_PASSWORD", "hunter2")
    (sidecar.home / "secret").write_text("hunter2")
    sidecar.paths.settings.write_text(
        'plugins = ["pager"]\nbroker.password_file = "secret"\npager.api_token = "hunter2"'
    )

    shown = config().out

    assert "hunter2" not in shown + config("--json").out
    assert 'password_file = "secret"' in shown
    assert 'api_token = "(hidden)"\nmax_tokens = 5' in shown


def test_the_commented_files_are_printed_even_while_the_settings_are_invalid(sidecar, config):
    sidecar.configure("nonsense")
    assert config("--example").out == (CONFIG / "sidecar.toml").read_text()
    assert config("--example", "strict").out == (CONFIG / "strict.toml").read_text()
