import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from sidecar.demo.model import calls
from sidecar.demo.tools import write
from sidecar.harnesses.dsh.patch import with_row, without_row
from tests.install.patches import EMPTY, PATCHES
from tests.support.dsh import DSH, ROOT, denied
from tests.support.sidecar import Sidecar
from tests.support.waiting import free_port


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_install_and_uninstall_can_each_run_twice(sidecar):
    assert str(sidecar.dsh_home / "sidecar") in sidecar.cli("install").stdout
    installed = snapshot(sidecar.dsh_home)
    sidecar.cli("install")
    assert snapshot(sidecar.dsh_home) == installed

    password = sidecar.paths.password.read_text().strip()
    [holder] = [path for path, content in installed.items() if password.encode() in content]
    assert holder.name == "bridge.json" and holder.stat().st_mode & 0o777 == 0o600

    assert "Removed" in sidecar.cli("uninstall").stdout
    assert "not installed" in sidecar.cli("uninstall").stdout
    assert snapshot(sidecar.dsh_home) == {}


def test_a_linked_patch_stays_linked_and_keeps_its_mode(sidecar, tmp_path):
    real = tmp_path / "dotfiles.yml"
    real.write_text("[]\n")
    real.chmod(0o644)
    sidecar.dsh_home.mkdir()
    (sidecar.dsh_home / "cordis.patch.yml").symlink_to(real)
    sidecar.cli("install")
    assert "dsh-sidecar" in real.read_text() and real.stat().st_mode & 0o777 == 0o644
    sidecar.cli("uninstall")
    assert (sidecar.dsh_home / "cordis.patch.yml").read_text() == "[]\n"


@pytest.mark.parametrize(
    ("content", "cause"), [(b"id: a", "a list"), ("[]".encode("utf-16"), "UTF-8"), (b"- [", "YAML")]
)
def test_a_patch_that_cannot_be_read_is_named_and_nothing_changes(sidecar, content, cause):
    sidecar.dsh_home.mkdir()
    file = sidecar.dsh_home / "cordis.patch.yml"
    file.write_bytes(content)
    refusal = sidecar.cli("install", check=False)
    assert refusal.returncode == 1 and str(file) in refusal.stderr and cause in refusal.stderr
    assert snapshot(sidecar.dsh_home) == {file: content}


def test_dsh_reads_every_patch_that_install_and_uninstall_leave(tmp_path):
    texts = [with_row(text) for text in (PATCHES | EMPTY).values()]
    texts += [without_row(with_row(text)) for text in EMPTY.values()]
    flags = []
    for n, text in enumerate(texts):
        (tmp_path / f"{n}.yml").write_bytes(text.encode())
        flags += ["--patch", tmp_path / f"{n}.yml"]
    env = os.environ | {"DSH_HOME": str(tmp_path / "home")}
    dump = subprocess.run([DSH, "headless", *flags, "--dump-config"], env=env, capture_output=True, text=True)
    assert dump.returncode == 0, dump.stderr
    assert dump.stdout.count("id: dsh-sidecar") == len(PATCHES) + len(EMPTY)


def test_a_joined_broker_is_kept_by_a_later_install_until_local(sidecar):
    url, login = f"mqtt://127.0.0.1:{free_port()}", sidecar.dsh_home / "sidecar/bridge.json"
    joined = sidecar.cli("install", "--url", url, "--username", "ada", "--password-file", "-", input="\ufeffpw\r\n")
    assert "dsh is unguarded" in joined.stderr
    sidecar.cli("install")
    assert json.loads(login.read_text()).items() >= {"url": url, "username": "ada", "password": "pw"}.items()
    sidecar.cli("install", "--local")
    assert json.loads(login.read_text())["url"] == f"mqtt://127.0.0.1:{sidecar.port}"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--url", "http://host"], "mqtt://HOST:PORT"),
        (["--url", "mqtt://host", "--username", "a/#"], "--username"),
        (["--url", "mqtt://host", "--ca-file", "ca.pem"], "needs an mqtts:// URL"),
        (["--password-file", "x"], "--password-file needs --url"),
    ],
)
def test_bad_flags_install_nothing(sidecar, flags, cause):
    assert cause in sidecar.cli("install", *flags, check=False).stderr
    assert not sidecar.dsh_home.exists()


def test_a_built_wheel_guards_a_real_dsh_outside_the_checkout_without_node(tmp_path, dsh, model):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".venv", ".git", "node_modules", "_bridge", "dist"))
    (source / "bridge/node_modules").symlink_to(ROOT / "bridge/node_modules")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True)
    [wheel] = (source / "dist").iterdir()
    assert "sidecar/_bridge/index.js" in zipfile.ZipFile(wheel).namelist()

    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run([sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", wheel], check=True)
    with Sidecar(tmp_path, command=(venv / "bin/sidecar",)) as installed:
        installed.env["PATH"] = str(venv / "bin")
        installed.cli("install", cwd=tmp_path)
        installed.start(cwd=tmp_path)
        result = dsh.sdk().run(model.script("go", [calls(*(write(f"f{n}") for n in range(13)))]))
    assert denied(result) == [False] * 12 + [True]


def test_with_a_read_only_patch_the_row_to_add_by_hand_is_printed_and_works(sidecar):
    patch = sidecar.dsh_home / "cordis.patch.yml"
    sidecar.dsh_home.mkdir()

    def save(text):
        patch.unlink(missing_ok=True)
        patch.write_text(text)
        patch.chmod(0o444)

    save("[]\n")
    refused = sidecar.cli("install", check=False)
    assert refused.returncode == 1 and patch.read_text() == "[]\n"
    assert f"{patch} cannot be written (it is read-only), so dsh is not guarded yet" in refused.stderr

    save(refused.stderr.splitlines()[-1])
    assert "Installed the bridge" in sidecar.cli("install").stdout
    kept = sidecar.cli("uninstall", check=False)
    assert kept.returncode == 1 and "Take the row with the id dsh-sidecar out" in kept.stderr
    assert (sidecar.dsh_home / "sidecar/index.js").exists()
