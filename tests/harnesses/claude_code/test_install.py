"""`install` and `doctor` where Claude Code's mod cannot load."""

from tests.harnesses.checks import failures


def test_install_and_doctor_say_where_the_mod_cannot_load(claude):
    sidecar, settings = claude.sidecar.start(), claude.home / ".claude/settings.json"
    settings.write_text('\ufeff{"disableAllHooks": true}\r\n')

    assert "The mod cannot load" in claude.install().stdout
    assert "disableAllHooks" in failures(sidecar)
    settings.unlink()
    assert failures(sidecar) == ""
    sidecar.cli("uninstall", "--harness", "claude-code")

    assert not any(claude.home.glob(".claude/skills/*"))
    assert "sidecar install --harness claude-code" in sidecar.cli("install").stdout
