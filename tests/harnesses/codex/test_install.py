"""Codex's hooks file and its trust in the hooks."""

import json

import pytest

from sidecar.errors import SidecarError
from sidecar.harnesses.codex import hooks_file, trust
from sidecar.harnesses.codex.dialect import is_headless
from tests.harnesses.checks import failures

THEIRS = '{"hooks": [{"type": "command", "command": "echo \\"]}\\" é"}]}'
GROUPS = {event: {"hooks": [{"command": hooks_file.MARK}]} for event in ("Stop", "PreToolUse")}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "{}",
        '{"hooks":{}}',
        '{"description": "{", "hooks": {"Stop": []}}\n',
        f'\n{{\n\t"hooks": {{\n\t\t"Stop": [{THEIRS},\n{THEIRS} ],\n\t\t"Other": [{THEIRS}]\n\t}}\n}}\n\n',
    ],
)
def test_our_groups_go_last_and_come_out_without_a_trace(text, newline):
    text = text.replace("\n", newline)
    before = json.loads(text).get("hooks", {})

    added = hooks_file.with_groups(text, GROUPS)

    assert json.loads(added)["hooks"] == before | {e: [*before.get(e, []), group] for e, group in GROUPS.items()}
    assert hooks_file.with_groups(added, GROUPS) == added
    assert hooks_file.without_groups(added) == text


def test_a_group_that_was_added_after_ours_keeps_its_position():
    text = json.dumps({"hooks": {"Stop": [GROUPS["Stop"], json.loads(THEIRS)]}})

    assert json.loads(hooks_file.without_groups(text))["hooks"]["Stop"] == [{"hooks": []}, json.loads(THEIRS)]


@pytest.mark.parametrize("text", ["", "{,}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', "\ufeff{}", "[" * 10**5])
def test_a_hooks_file_that_codex_cannot_read_is_refused(text):
    with pytest.raises(SidecarError):
        hooks_file.with_groups(text, GROUPS)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a = 1\n",
        "a = 1",
        "a = 1\r\n[b] # c",
        "\ufeffa = 1 # é\r\n\r\n[b]\r\n",
        '[hooks.state.x]\ntrusted_hash = "y"\n',
    ],
)
def test_trust_comes_out_without_a_trace(text):
    hashes = {'/a "b"/hooks.json:stop:0:0': "sha256:1", "/c:stop:1:0": "sha256:2"}

    trusted = trust.with_trust(text, hashes)

    assert all(trust.parse(trusted)["hooks"]["state"][key] == {"trusted_hash": hashes[key]} for key in hashes)
    assert trust.with_trust(trusted, hashes) == trusted
    assert trust.without_trust(trusted, hashes) == text


@pytest.mark.parametrize(
    ("line", "sure"),
    [
        ("/bin/codex exec go", True),
        ("codex -c a=1 --yolo -mx --model=x e go", True),
        ("codex app-server --listen exec", False),
        ("codex --profile exec", False),
        ("codex resume exec", False),
        ("docker exec", False),
        ("", False),
    ],
)
def test_only_codex_exec_is_taken_for_it(line, sure):
    assert is_headless(line.split()) == sure


def test_codex_is_guarded_only_once_trusted_and_its_files_come_back_as_they_were(codex):
    sidecar, home = codex.sidecar.start(), codex.home / ".codex"
    hooks, config = home / "hooks.json", home / "config.toml"
    hooks.write_text("{oops")
    refused = sidecar.cli("install", "--harness", "codex", check=False)
    assert (refused.returncode, hooks.read_text(), str(hooks) in refused.stderr) == (1, "{oops", True)
    hooks.write_bytes(f'{{\r\n "hooks": {{"Stop": [{THEIRS}]}}\r\n}}'.encode())
    before = hooks.read_bytes(), config.read_bytes()

    assert "unguarded until you trust" in sidecar.cli("install", "--harness", "codex", input="").stdout
    assert "untrusted" in failures(sidecar)
    codex.install()
    assert failures(sidecar) == ""
    trusted = config.read_text()
    config.write_text(f"{trusted}enabled = false\n")
    assert "switched off" in failures(sidecar)
    sidecar.cli("uninstall", "--harness", "codex")

    assert (hooks.read_bytes(), config.read_bytes()) == before


def test_install_says_when_codex_cannot_use_the_hooks_file(codex):
    hooks = codex.home / ".codex/hooks.json"
    hooks.mkdir()
    assert f"{hooks}: it is not a plain file" in codex.sidecar.cli("install", "--harness", "codex", check=False).stderr
    hooks.rmdir()
    hooks.write_text('{"hooks": {"Stop": [{"hooks": [{"type": "http"}]}]}}')

    said = codex.install().stdout

    assert "Codex is unguarded" in said and "unknown variant `http`" in said


def test_for_read_only_files_install_says_what_to_add_and_that_works(codex):
    sidecar, hooks, config = codex.sidecar.start(), *(codex.config_folder / name for name in codex.settings_files)
    hooks.write_text("{}")
    for file in (hooks, config):
        file.chmod(0o444)

    for file, kept in ((hooks, ""), (config, config.read_text())):
        refused = sidecar.cli("install", "--harness", "codex", "--trust", check=False)
        message, _, to_add = refused.stderr.partition("\n")
        assert (refused.returncode, f"{file} cannot be written (it is read-only)" in message) == (1, True)
        file.write_text(kept + to_add)

    codex.install()
    assert failures(sidecar) == ""
    assert "nothing was removed" in sidecar.cli("uninstall", "--harness", "codex", check=False).stderr
