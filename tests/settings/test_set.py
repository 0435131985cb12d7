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
        (("bridge.deadline_ms", "2 secs"), 'a duration, such as "90s"'),
        (("bridge.deadline_ms", "2h"), "up to 60000"),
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


@pytest.mark.parametrize(
    ("typed", "ms"), [("6h", 21_600_000), ('"1h30m"', 5_400_000), ("90s", 90_000), ("1500ms", 1500)]
)
def test_a_key_in_milliseconds_takes_a_duration_and_the_file_keeps_its_unit(config, file, typed, ms):
    save(file, '[[override]]\nproject = "/a"\nguards.slow_block_ms = "2m"\n')
    config("set", "notify.stalled_after_ms", typed)
    settings = load(locate())
    assert settings.tables["notify"].stalled_after_ms == ms
    assert settings.overrides[0].values == {"guards.slow_block_ms": 120_000}
    assert 'stalled_after_ms = "{}"'.format(typed.strip('"')) in file.read_text()


@pytest.mark.parametrize(
    "before",
    [
        "budget.max_files = 3\n",
        "budget = {max_files = 3}\n",
        "[budget]\r\nmax_files = 3\r\n",
        "[budget]\nmax_files = 0\n",
    ],
)
def test_unset_goes_back_to_the_default_in_any_layout(config, file, before):
    save(file, f"# mine\n{before}{OVERRIDE.format('/a')}")
    assert "It is 12 now, the default.\nWhere it matches, override 1" in config("unset", "budget.max_files")
    assert load(locate()).in_force() == parse(OVERRIDE.format("/a")).in_force()
    assert "# mine" in file.read_text()
    assert "is not set" in config("unset", "budget.max_files")


def test_unset_takes_out_a_misspelt_key_that_the_file_has_and_refuses_any_other(config, file):
    save(file, "[spend]\nmax_usd_per_dya = 1\nmax_usd_per_day = 2\n")
    config("unset", "spend.max_usd_per_dya")
    assert "did you mean max_usd_per_day?" in config("unset", "spend.max_usd_per_dya", status=1)
    assert "and no value" in config("unset", "spend.max_usd_per_day", "2", status=1)
    assert load(locate()).tables["spend"].max_usd_per_day == 2
