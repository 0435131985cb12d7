"""compose.team.yaml without a Docker engine: its commands run as plain processes, with folders for their mounts."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from sidecar.bus.login import Login
from tests.daemon.peer import Peer, opening, verdicts, write
from tests.service.test_compose import DOCKERFILE, Container
from tests.support.dsh import ROOT
from tests.support.sidecar import Sidecar
from tests.support.waiting import free_port, listening, program, until
from tests.team.conftest import certificate

PASSWORDS = {"SIDECAR_STORE_PASSWORD": "for-the-store", "SIDECAR_BROKER_PASSWORD": "for-the-broker"}


def compose_config(env):
    command = [
        program("docker-compose"),
        "--env-file",
        os.devnull,
        "-f",
        "compose.team.yaml",
        "config",
        "--format=json",
    ]
    return subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)


@pytest.fixture
def services(tmp_path):
    done = compose_config(PASSWORDS | {"SIDECAR_TLS": str(certificate(tmp_path / "tls").parent)})
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_it_has_no_default_password_and_publishes_only_tls(services, tmp_path):
    assert "see docs/team.md" in compose_config({"SIDECAR_TLS": str(tmp_path)}).stderr
    published = [(name, port["target"]) for name, service in services.items() for port in service.get("ports", ())]
    assert published == [("broker", 8883)]
    assert "'/src[postgres]'" in DOCKERFILE


def test_a_host_joins_and_is_still_guarded_when_the_active_daemon_dies(services, tmp_path, postgres, sidecar):
    root, port, tls_port = tmp_path / "root", free_port(), free_port()
    user, password = (services["database"]["environment"][f"POSTGRES_{name}"] for name in ("USER", "PASSWORD"))
    postgres.sql(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
    postgres.sql(f"CREATE DATABASE {user} OWNER {user}")
    broker = Container(services["broker"], root, port)
    conf = Path(broker.local("/mosquitto/config/compose-team.conf"))
    conf.write_text(conf.read_text().replace("listener 8883", f"listener {tls_port} 127.0.0.1"))
    Container(services["daemon-a"], root, port)
    settings = root / "etc/dsh-sidecar/sidecar.toml"
    settings.write_text(settings.read_text().replace("database:5432", f"127.0.0.1:{postgres.port}"))

    with ExitStack() as stack:
        env = services["broker"]["environment"] | {"PATH": f"{Path(program('mosquitto')).parent}:{os.environ['PATH']}"}
        process = stack.enter_context(subprocess.Popen(list(map(broker.local, services["broker"]["command"])), env=env))
        stack.callback(process.kill)
        until(lambda: listening(tls_port), "the broker", process=process)
        daemons = []
        for name, role in (("daemon-a", "ready"), ("daemon-b", "standby")):
            daemon = stack.enter_context(Sidecar(tmp_path / name))
            daemon.command += ("--config", settings)
            daemon.env |= services[name]["environment"]
            daemons.append(daemon.start(until_logged=role))
            daemon.cli("doctor", "--quick")

        logins = broker.local("/mosquitto/data/passwd")
        subprocess.run([program("mosquitto_passwd"), "-b", logins, "alice", "hers"], check=True)
        process.send_signal(signal.SIGHUP)
        login = ("--url", f"mqtts://localhost:{tls_port}", "--username", "alice", "--password-file", "-")
        sidecar.cli("install", *login, "--ca-file", tmp_path / "tls/cert.pem", input="hers")

        with Peer(Login(f"mqtt://127.0.0.1:{port}", "alice", "hers", "dsh")) as peer:
            peer.send(*opening(), *(write(f"f{n}") for n in range(12)))
            daemons[0].kill()
            until(lambda: daemons[1].logged("ready"), "the takeover")
            assert verdicts(peer.send(write("f12"))) == ["deny"]
        assert [found["host"] for found in daemons[1].json("decisions", "--command", "deny")] == ["alice"]
