import os
import shutil
from pathlib import Path

from tests.support.home import scratch_environment


def test_a_test_and_its_commands_share_a_scratch_home(sidecar, tmp_path):
    for name in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        assert os.environ[name] == sidecar.env[name]
        assert Path(os.environ[name]).is_relative_to(tmp_path)


def test_keys_and_installed_harnesses_are_out_of_reach(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("claude", "codex", "other"):
        (folder / name).touch(0o755)
    monkeypatch.setenv("PATH", str(folder))
    keys = {"ANTHROPIC_API_KEY", "CLAUDECODE", "OPENAI_API_KEY", "CODEX_API_KEY", "XDG_DATA_HOME"}
    for name in keys:
        monkeypatch.setenv(name, "x")
    env = scratch_environment(tmp_path / "home")
    assert not keys & env.keys()
    assert [name for name in ("claude", "codex", "other") if shutil.which(name, path=env["PATH"])] == ["other"]
