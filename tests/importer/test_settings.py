import json

import pytest

from sidecar.importer.settings import KEYS
from sidecar.settings import load


def tables(sidecar):
    return load(sidecar.paths).in_force()


def patch(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cordis.patch.yml").write_text(text)
    return folder / "cordis.patch.yml"


def turnkeeper(home, **config):
    (home / "turnkeeper.config.json").write_text(json.dumps(config, indent=2))
    return home / "turnkeeper.config.json"


def test_every_key_of_the_three_plugins_is_carried_over(sidecar, sample, run_import):
    said = run_import()

    found = tables(sidecar)
    assert f"Settings: {sum(map(len, KEYS.values()))} added" in said
    assert "Left out" not in said
    assert found["continue"].items() >= {"text": "请继续", "max_consecutive": 5, "min_interval_ms": 250}.items()
    assert found["budget"].items() >= {"max_files": 20, "max_mutations": 40, "max_bytes": 524288}.items()
    assert found["guards"] == {
        "enabled": False,
        "exempt": ("todo_write", "查询"),
        "step_gate": 10,
        "step_gate_mode": "fixed",
        "step_gate_floor": 25,
        "step_gate_ceil": 40,
        "step_gate_multiplier": 1.5,
        "step_gate_min_samples": 9,
        "step_gate_window_days": 14,
        "step_gate_work_turn_min": 2,
        "retry_gate": 3,
        "slow_learn_ms": 5000,
        "slow_block_ms": 10000,
        "step_action": "warn",
        "retry_action": "deny",
        "retry_match": "call",
        "slow_action": "deny",
    }


@pytest.mark.parametrize(
    "own",
    [
        "# 我的设置\n[budget]  # tight\nmax_files = 3  # on purpose\n\n# last word\n",
        "\ufeff# saved by Notepad\r\n[budget]\r\nmax_files = 3\r\n",
        "[budget]\nmax_files = 3",
        "budget.max_files = 3 # dotted\nmode = 'observe'\nbudget.shell = false\n[log]\nlevel = 'error'\n",
        "budget.max_files = 3\n",
        "budget = { max_files = 3 } # inline\n",
        "[tools.a]\nkind = 'wait'\n[budget]\nmax_files = 3\n[tools.b]\nkind = 'wait'\n",
    ],
)
def test_the_persons_own_values_comments_and_line_ends_stay(sidecar, sample, run_import, own):
    file = sidecar.paths.settings
    file.write_bytes(own.encode())
    file.chmod(0o640)

    said = run_import()

    text = file.read_bytes().decode()
    assert "budget.max_files stays at your 3; " in said
    assert (tables(sidecar)["budget"]["max_files"], tables(sidecar)["budget"]["max_mutations"]) == (3, 40)
    assert tables(sidecar)["guards"]["step_gate"] == 10
    rest = iter(text)
    assert all(character in rest for character in own), "something was removed"
    assert text.count("\r\n") == (text.count("\n") if "\r\n" in own else 0)
    assert file.stat().st_mode & 0o777 == 0o640


def test_invalid_values_are_named_by_file_and_line_and_the_rest_is_imported(sidecar, home, run_import):
    rows = patch(
        home,
        "- id: continue-on-limit\n  config:\n    maxConsecutive: 99\n    continueText: !!js process.env.TEXT\n"
        "    minIntervalMs: 1e3\n    enabeld: false\n",
    )
    config = turnkeeper(home, stepGate="lots", retryGate=4, slowBlockMs=1000, exempt=["a", 1], enabled=0)

    said = run_import()

    assert f"{rows}:3: maxConsecutive = 99 is not allowed; use a whole number from 0 up to 16" in said
    assert f"{rows}:4: continueText is an expression" in said
    assert f'{rows}:6: "enabeld" is not a setting of dsh-plugin-continue-on-limit' in said
    assert f'{config}:2: stepGate = "lots" is not allowed' in said
    assert f"{config}:4: slowBlockMs = 1000 does not fit" in said
    assert "use at least slow_learn_ms (30000)" in said
    assert f'{config}:5: exempt = ["a", 1] is not allowed' in said
    assert f"{config}:9: enabled = 0 is not allowed; use true or false" in said
    assert "Settings: 2 added" in said
    assert (tables(sidecar)["continue"]["min_interval_ms"], tables(sidecar)["guards"]["retry_gate"]) == (1000, 4)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("turnkeeper.config.json", b'{\n"stepGate": 9\n"retryGate": 1}', ":3: not valid JSON"),
        ("turnkeeper.config.json", b"[9]", ":1: not a JSON object"),
        ("turnkeeper.config.json", b"[" * 100_000, ": not valid JSON"),
        ("turnkeeper.config.json", b" " * 2_000_000, ": longer than the limit of 1 MiB"),
        ("turnkeeper.config.json", '{\n"exempt": ["查询"]}'.encode("gbk"), ":2: not UTF-8 text"),
        ("turnkeeper.config.json", b'{"exempt": ["\\ud83d"]}', ":1: exempt"),
        ("turnkeeper.config.json", b'{"stepGateMultiplier": NaN}', ":1: stepGateMultiplier = NaN is not allowed"),
        ("cordis.patch.yml", b"- id: a\n\tconfig: 1\n", ":2: not valid YAML"),
        ("cordis.patch.yml", b"id: continue-on-limit\n", ":1: not a list"),
        ("cordis.patch.yml", b"- id: continue-on-limit\n  config: !!js load()\n", ":1: the config of"),
        ("cordis.patch.yml", b"- id: continue-on-limit\n  config: {enabled: {1: 2}}\n", ":2: enabled = {...}"),
        ("cordis.patch.yml", b"- id: continue-on-limit\n  config: {enabled: [{2026-01-01: 2}]}\n", ":2: enabled = "),
        ("cordis.patch.yml", b"- id: continue-on-limit\n  config: {enabled: &a [*a]}\n", ":2: enabled = "),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_once_and_the_others_are_imported(
    sidecar, sample, run_import, name, content, cause
):
    (sample / name).write_bytes(content)

    assert run_import().count(f"{sample / name}{cause}") == 1
    assert tables(sidecar)["budget"]["max_files"] == 20


def test_the_homes_row_replaces_a_profiles_as_in_dsh(sidecar, sample, run_import):
    patch(sample, "- id: change-budget\n  config: {maxFilesPerTurn: 7}\n")
    run_import()
    assert tables(sidecar)["budget"].items() >= {"max_files": 7, "max_mutations": 24}.items()


def test_profiles_that_disagree_are_reported(sidecar, home, run_import):
    first = patch(home / "profiles/headless", "- {id: change-budget, config: {maxFilesPerTurn: 7}}")
    second = patch(home / "profiles/web", "- {id: change-budget, config: {maxFilesPerTurn: 9, maxMutationsPerTurn: 5}}")

    assert f"{second}:1: maxFilesPerTurn = 9 gives way to 7 at {first}:1" in run_import()
    assert tables(sidecar)["budget"].items() >= {"max_files": 7, "max_mutations": 5}.items()


def test_anchors_and_a_row_with_an_id_of_its_own_are_followed(sidecar, home, run_import):
    patch(
        home,
        "- id: other\n  config: &mine {enabled: &off false, maxConsecutive: 0x2}\n"
        "- insert:\n  - id: go-on\n    name: dsh-plugin-continue-on-limit\n"
        "    config:\n      <<: *mine\n      continueText: >\n        go\n        on\n",
    )
    run_import()
    assert tables(sidecar)["continue"].items() >= {"enabled": False, "max_consecutive": 2, "text": "go on"}.items()


def test_numbers_mean_what_they_meant_to_the_plugin(sidecar, home, run_import):
    turnkeeper(home, stepGateWorkTurnMin=0, stepGate="12", retryGate=3.0)
    run_import()
    assert tables(sidecar)["guards"].items() >= {"step_gate_work_turn_min": 1, "step_gate": 12, "retry_gate": 3}.items()


def test_text_from_the_plugins_stays_text_in_the_terminal_and_the_file(sidecar, home, run_import):
    names = ["\x1b[31m", '"]\n[spend]', "[bold]😀"]
    turnkeeper(home, exempt=names, **{"\x1b[2J": 1})

    assert "\x1b" not in run_import()
    assert list(tables(sidecar)["guards"]["exempt"]) == names


def test_invalid_settings_of_our_own_stop_the_import_before_any_change(sidecar, sample, run_import):
    sidecar.paths.settings.write_text("[budget]\nmax_file = 3\n")

    assert "budget.max_file = 3 is not a known key" in run_import(status=1)
    assert sidecar.paths.settings.read_text() == "[budget]\nmax_file = 3\n"
    assert not sidecar.paths.store.exists()
