import re
import tomllib
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from policies.tools import Tool
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.settings import Settings, load, parse
from sidecar.settings.schema import Core, Price

CONFIG = Path(__file__).parents[2] / "config"
DEFAULTS = Settings().in_force()
TEXT = '# 我的设置\ntimezone = "Asia/Shanghai"\n[continue]\ntext = "继续"\n[budget]\nmax_files = 3\n'


@pytest.fixture
def paths(tmp_path):
    return Paths(tmp_path / "sidecar.toml", tmp_path)


def refusal(paths, content):
    paths.settings.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(SidecarError) as caught:
        load(paths)
    assert all(line.startswith(f"{paths.settings}: ") for line in str(caught.value).splitlines())
    return str(caught.value)


def keys(table, prefix=""):
    for key, value in table.items():
        yield from keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def test_the_commented_file_holds_every_setting_at_its_default():
    text = (CONFIG / "sidecar.toml").read_text()
    with_examples = re.sub(r"^# (?=[\w.]+ = |\[)", "", text, flags=re.MULTILINE)

    assert parse(text).in_force() == DEFAULTS
    assert set(keys(DEFAULTS)) - set(keys(tomllib.loads(with_examples))) == set()
    assert parse(with_examples).prices.models


def test_the_strict_file_changes_only_the_plugins_harsher_choices():
    assert parse((CONFIG / "strict.toml").read_text()).in_force() == DEFAULTS | {
        "reset_at": "turn",
        "continue": DEFAULTS["continue"] | {"text": "继续"},
        "budget": DEFAULTS["budget"] | {"git": False},
        "guards": DEFAULTS["guards"] | {"step_action": "deny", "retry_match": "tool"},
    }


def test_no_file_means_the_defaults_unless_it_was_named(paths):
    assert load(paths).in_force() == DEFAULTS
    with pytest.raises(SidecarError, match="no such settings file"):
        load(Paths(paths.settings, paths.data, named=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budget.max_files = 0", "budget.max_files = 0 is not allowed; use a whole number from 1"),
        ('budget.max_files = "12"', 'budget.max_files = "12" is not allowed; use a whole number from 1'),
        ("budget.max_files = true", "budget.max_files = true is not allowed"),
        ("budget.max_files = 1.5", "budget.max_files = 1.5 is not allowed"),
        ('budget.action = "block"', 'budget.action = "block" is not allowed; use one of "ask", "deny", "off", "warn"'),
        ('budget.enabled = "no"', 'budget.enabled = "no" is not allowed; use true or false'),
        ("budget = 12", "budget = 12 is not allowed; use a table"),
        (
            "budget.maxfiles = 3",
            "budget.maxfiles = 3 is not a known key (did you mean max_files?); the keys of [budget]",
        ),
        ("[budgets]", "budgets = {...} is not a known key (did you mean budget?); the keys at the top level are mode,"),
        ("continue.max_consecutive = 17", "max_consecutive = 17 is not allowed; use a whole number from 0 up to 16"),
        ('continue.text = "  "', 'continue.text = "  " is not allowed; use text of 1 to 200 characters'),
        ("guards.slow_block_ms = 5", "slow_block_ms = 5 is not allowed; use at least slow_learn_ms (30000)"),
        ('guards.exempt = "read"', 'guards.exempt = "read" is not allowed; use a list in [ ]'),
        ("spend.max_usd_per_day = nan", "spend.max_usd_per_day = NaN is not allowed; use a number from 0.000001"),
        ('timezone = "Beijing"', 'timezone = "Beijing" is not allowed; use an IANA name'),
        ('timezone = "Asia"', 'timezone = "Asia" is not allowed'),
        ('broker.url = "host:1883"', 'broker.url = "host:1883" is not allowed; use mqtt://HOST:PORT'),
        ('broker.prefix = "a/#"', 'broker.prefix = "a/#" is not allowed'),
        ('[prices.models."v4.1"]\ninput = 1', 'prices.models."v4.1".output is missing; use a number from 0'),
        ('[tools.save]\nkind = "write"', 'tools.save: kind = "write" needs path'),
        ('plugins = ["absent"]', 'plugins = ["absent"] is not allowed; use the policies installed here'),
        ('"\\u001b[2J" = 1', '"\\u001b[2J" = 1 is not a known key'),
        ("[budget]\nmax_files 3", "not valid TOML: Expected '=' after a key in a key/value pair (at line 2"),
        ("[budget]\r\nmax_files ＝ 3", "(at line 2, column 11); the character there is U+FF1D FULLWIDTH EQUALS SIGN"),
        ("mode =\u00a0'observe'", "U+00A0 NO-BREAK SPACE"),
        ("mode = “observe”", "U+201C LEFT DOUBLE QUOTATION MARK"),
    ],
)
def test_a_refusal_names_the_file_the_key_the_value_and_what_is_allowed(paths, text, message):
    assert message in refusal(paths, text)


def test_all_faults_are_named_at_once(paths):
    assert len(refusal(paths, 'mode = "on"\nlog.level = 1\nbudget = { max_files = 0, x = 1 }').splitlines()) == 4


@pytest.mark.parametrize(
    "text", ['broker.password = "hunter2"', 'broker.url = "mqtt://me:hunter2@host"', 'api_key = "hunter2"']
)
def test_a_secret_in_the_wrong_place_is_not_repeated(paths, text):
    assert "hunter2" not in refusal(paths, text)


@pytest.mark.parametrize(
    "saved",
    [TEXT.replace("\n", "\r\n"), "\ufeff" + TEXT, "\n" + TEXT.replace("\n", " \n\t\n\n"), TEXT.rstrip()],
    ids=["crlf", "byte-order mark", "blank lines", "no last line break"],
)
def test_a_file_as_people_save_it_reads_the_same(paths, saved):
    paths.settings.write_bytes(saved.encode())
    found = load(paths).in_force()
    assert found == parse(TEXT).in_force()
    assert (found["continue"]["text"], found["budget"]["max_files"]) == ("继续", 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.encode("gbk"), "save it as UTF-8"),
        (TEXT.encode("utf-16"), "save it as UTF-8"),
        (b"#" * 2_000_000, "1 MiB at most"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
    ],
    ids=["gbk", "utf-16", "huge", "deep"],
)
def test_a_file_that_cannot_be_read_names_the_cause(paths, content, cause):
    assert cause in refusal(paths, content)


def test_the_environment_overrides_the_brokers_url_and_is_checked(paths, monkeypatch):
    paths.settings.write_text('broker.url = "mqtt://127.0.0.1:1"')
    monkeypatch.setenv("SIDECAR_BROKER_URL", "mqtt://127.0.0.1:2")
    assert load(paths).broker.url == "mqtt://127.0.0.1:2"
    monkeypatch.setenv("SIDECAR_BROKER_URL", "nonsense")
    with pytest.raises(SidecarError, match=r'SIDECAR_BROKER_URL: broker\.url = "nonsense"'):
        load(paths)


SCALARS = st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.dates() | st.times()


@given(st.sampled_from([*keys(DEFAULTS), *DEFAULTS, "tools.x.kind", "prices.models.x"]), SCALARS | st.lists(SCALARS))
def test_any_value_is_taken_or_refused_by_its_key(key, value):
    try:
        parse(f"{key} = {tomlkit.item(value).as_string()}")
    except SidecarError as error:
        assert key.rpartition(".")[2] in str(error)


def test_the_settings_page_names_every_key_outside_the_policies_and_its_examples_are_valid():
    page = (CONFIG.parent / "docs/settings.md").read_text()
    own = keys({name: DEFAULTS[name] for name in Core.__struct_fields__})
    names = {key.rpartition(".")[2] for key in own} | {*Tool.__struct_fields__, *Price.__struct_fields__}

    assert names - set(re.findall(r"(\w+)`", page)) == set()
    examples = re.findall(r"```toml\n(.*?)```", page, flags=re.DOTALL)
    assert examples
    assert all(parse(example).in_force() != DEFAULTS for example in examples)
