import json
import subprocess

import pytest

from sidecar.cli import main
from sidecar.paths import locate
from sidecar.settings import load, parse

OVERRIDE = '[[override]]\nproject = "{}"\nbudget.max_files = 60\n'


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("SIDECAR_HOME", str(tmp_path / "new/home"))
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    return locate().settings


@pytest.fixture
def config(file, capsys):
    def run(*flags, status=0):
        assert main(["config", *map(str, flags)]) == status
        return "".join(capsys.readouterr())

    return run


def save(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())


def test_set_creates_the_file_and_its_folder(config, file):
    assert f"Set spend.max_usd_per_day = 10 in {file}" in config("set", "spend.max_usd_per_day", "10")
    config("set", "mode", "observe")
    config("set", 'prices.models."v4.1"', "{input = 1, output = 2}")
    settings = load(locate())
    assert (settings.mode, settings.tables["spend"].max_usd_per_day) == ("observe", 10)
    assert settings.prices.models["v4.1"].output == 2


def test_set_keeps_comments_the_byte_order_mark_line_ends_and_the_mode(config, file):
    before = "\ufeff# 预算\r\n[budget]\r\nmax_files = 0  # mine\r\n\r\n[stop]\r\nenabled = true\r\n"
    save(file, before)
    file.chmod(0o640)
    config("set", "budget.max_files", "30")
    assert file.read_bytes().decode() == before.replace("= 0", "= 30")
    assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("key", ["budget.max_bytes", "stop.after_denials", "spend.max_usd_per_day"])
@pytest.mark.parametrize(
    "before",
    ["budget.max_files = 3\nstop.enabled = true", "budget = {max_files = 3}\n", "budget.max_files = 3\n[log]\n"],
)
def test_set_fits_any_layout(config, file, before, key):
    save(file, f"{before}\n{OVERRIDE.format('/a')}")
    config("set", key, "7")
    assert load(locate()).in_force() == parse(f"{key} = 7\nbudget.max_files = 3\n{OVERRIDE.format('/a')}").in_force()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (("spend.max_usd_per_day", "$10"), "Write 10, with no currency"),
        (("spend.max_usd_per_day", "0"), "the shell took it for a variable"),
        (("spend.max_usd_per_day",), "Leave out any $"),
        (("spend.max_usd_per_day", "nan"), "is not allowed"),
        (("budget.max_file", "3"), "did you mean max_files?"),
        (("budget.max_files", "3\nmode = 'observe'"), "use a whole number from 1"),
        (("bridge.deadline_ms", "2s"), "milliseconds"),
        (("guards.slow_block_ms", "5"), "nothing was changed"),
        (("notify.url", "ntfy://hunter2"), "did you mean urls?"),
        (("notify.urls", '["ntfy://hunter2", 3]'), "(hidden)"),
        (("store.url", "postgresql://a:hunter2@db/x"), "no password"),
        (("store.url", "postgresql://db/x?password=hunter2"), "no password"),
    ],
)
def test_a_slip_is_explained_and_changes_nothing(config, file, typed, message):
    shown = config("set", *typed, status=1)
    assert message in shown
    assert "hunter2" not in shown
    assert not file.exists()


def test_receivers_are_never_printed(config):
    shown = config("set", "notify.urls", "ntfy://hunter2") + config() + config("--json") + config("--harness", "codex")
    assert "hunter2" not in shown
    assert load(locate()).tables["notify"].urls == ("ntfy://hunter2",)


def test_a_project_s_values_name_their_sources_and_set_names_the_override_that_wins(config, file, tmp_path):
    (tmp_path / "shop/src").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", tmp_path / "shop"], check=True)
    save(file, f"stop.after_denials = 2\n{OVERRIDE.format(tmp_path / 'shop')}")
    assert "override 1 (project = " in config("set", "budget.max_files", "20")

    shown = config("--project", tmp_path / "shop/src", "--harness", "claude-code")

    assert "max_files = 60 # from override 1" in shown
    assert "after_denials = 2 # from the file" in shown
    assert "slow_block_ms = 120000 # from the default for claude-code" in shown
    elsewhere = json.loads(config("--project", tmp_path, "--json"))
    assert (elsewhere["budget"]["max_files"], elsewhere["sources"]["budget.max_files"]) == (20, "the file")
    assert parse(config()).in_force() == load(locate()).in_force()
