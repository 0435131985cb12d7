import re
import sys
from importlib.metadata import version


def test_the_demo_shows_its_scenes_and_their_ledger_and_leaves_nothing(sidecar, sandbox, tmp_path):
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    before = {*tmp_path.rglob("*")}
    shown = sidecar.cli("demo", env={"TMPDIR": str(scratch)}).stdout

    assert max(map(len, shown.splitlines())) <= 80
    scenes, ledger = " ".join(shown.split()).split("The ledger")
    assert "git clean -fdx: done" in scenes
    assert "restore .env restore README.md restore app.py restore notes.md Restored 4 files." in scenes
    assert "The turn ended: max-tokens sidecar continue model compiles" in scenes
    assert re.search(r"write service_8.py … service_12.py \(5 calls\): done .*write service_13.py: denied", scenes)
    assert "files would reach 13/12" in scenes
    assert "(2 calls): failed tool read DEPLOY.md: denied sidecar Retry breaker" in scenes
    assert "retry 5 of 5. sidecar dsh-sidecar: the provider failed (SERVER, HTTP 503). Trying again in" in scenes
    assert "more. model Twelve modules are written" in scenes
    assert len(re.findall(r"\d\d:\d\d", ledger)) == 6
    assert {*tmp_path.rglob("*")} == before


def test_without_dsh_the_demo_is_not_offered_and_says_what_to_install(sidecar):
    assert "demo" in sidecar.cli("--help").stdout

    without_dsh = "import sys, sidecar.cli; sys.modules['deepseek_harness'] = None; sys.exit(sidecar.cli.main())"
    sidecar.command = (sys.executable, "-c", without_dsh)
    assert "demo" not in sidecar.cli("--help").stdout
    asked = sidecar.cli("demo", check=False)
    assert asked.returncode == 1
    assert f"`pipx inject dsh-sidecar deepseek-harness-sdk=={version('deepseek-harness-sdk')}`" in asked.stderr
