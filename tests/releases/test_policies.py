"""A policy that was written for a release still imports and runs."""

import pkgutil
import subprocess
import sys
import tomllib

import pytest

import policies
from tests.daemon.peer import Peer, event, opening, verdicts, write
from tests.releases.interface import parameters
from tests.support.dsh import ROOT


@pytest.fixture
def example(release, tmp_path):
    return release.unpack(tmp_path / "sources") / "examples/protect"


def breaks(name, old):
    try:
        new = parameters(pkgutil.resolve_name(name))
    except (ImportError, AttributeError):
        return ["is gone"]
    if not old:
        return []
    if not new:
        return ["is no longer a function or a class"]
    found = [f"lost {one}" for one in old["keyword"] if one not in new["positional"] + new["keyword"]]
    found += [f"now requires {one}" for one in new["required"] if one not in old["required"]]
    if new["positional"][: len(old["positional"])] != old["positional"]:
        found.append(f"took {old['positional']} and takes {new['positional']}")
    return found


def test_every_documented_name_remains_and_takes_the_same_arguments(release):
    assert [f"{name} {fault}" for name, old in release.read("policies").items() for fault in breaks(name, old)] == []


def test_the_package_still_lists_its_public_names(release):
    listed = {name.removeprefix("policies:") for name in release.read("policies") if name.startswith("policies:")}
    assert {name for name in listed if "." not in name} <= set(policies.__all__)


def test_the_examples_own_test_passes_under_trial(example):
    command = [sys.executable, "-m", "pytest", "--quiet", "-o", f"pythonpath={example}", "--rootdir", example, example]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_runs_in_the_daemon(example, sidecar):
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    [(group, points)] = project["entry-points"].items()
    info = example / f"sidecar_protect-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nprotect = {points['protect']}\n")
    login = sidecar.login()  # first, since this process cannot load settings that name the plugin
    sidecar.env["PYTHONPATH"] = str(example)
    sidecar.configure('plugins = ["protect"]\n[protect]\npatterns = ["*.pem"]\nmax_tries = 2')
    sidecar.start()

    with Peer(login) as peer:
        peer.send(*opening())
        replies = [peer.send(write(path)) for path in ("notes.md", "site.pem", "site.pem")]
        replies.append(peer.send(event("message", turn=2, kind="person"), write("site.pem", turn=2)))

    assert [verdicts(reply) for reply in replies] == [["allow"], ["deny"], ["stop"], ["deny"]]
    assert "site.pem is protected" in replies[1]["commands"][-1]["text"]
