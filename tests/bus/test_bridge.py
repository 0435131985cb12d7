"""The dsh bridge's spool, backlog and trust, against a real daemon."""

import asyncio
import json
import signal
import socket
from contextlib import ExitStack

import pytest

from sidecar.bus import embedded
from sidecar.bus.client import TrustError, connect
from sidecar.bus.login import Login, read_login
from sidecar.host.link import spool_folder
from tests.bus.scenes import folder_of, play, playing, said
from tests.faults.relay import Relay
from tests.support.certificates import issue
from tests.support.mosquitto import PASSWORD, Mosquitto
from tests.support.waiting import free_port, until


def spool_of(sidecar):
    return folder_of(sidecar) / "spool"


def test_a_long_backlog_at_exit_and_a_killed_bridge_are_stored_whole(guard):
    guard.process.send_signal(signal.SIGSTOP)
    play(guard, "long_turn")
    assert play(guard, "killed") is None
    guard.process.send_signal(signal.SIGCONT)
    until(lambda: not any(spool_of(guard).iterdir()), "the spool to drain")

    found = [(turn["modelCalls"], turn["toolCalls"], turn["lostEvents"], turn["incomplete"]) for turn in guard.turns()]
    assert found == [(1500, 1500, 0, False), (10, 10, 0, True)]


def test_a_later_bridge_drains_an_abandoned_spool_and_leaves_a_live_one(guard, tmp_path):
    elsewhere = type("Home", (), {"dsh_home": tmp_path / "elsewhere"})
    folder_of(elsewhere).mkdir(parents=True)
    login = json.loads((folder_of(guard) / "bridge.json").read_text())
    (folder_of(elsewhere) / "bridge.json").write_text(json.dumps(login | {"url": f"mqtt://127.0.0.1:{free_port()}"}))
    play(elsewhere, "killed")
    with playing(elsewhere, "on_cue") as live:
        said(live)
        live.send_signal(signal.SIGSTOP)
        [own] = spool_of(elsewhere).glob(f"*.{live.pid}-*")
        assert spool_folder.next_abandoned(spool_of(elsewhere)) not in (own, None)
        (folder_of(elsewhere) / "bridge.json").write_text(json.dumps(login))
        with playing(elsewhere, "stay"):
            until(lambda: list(spool_of(elsewhere).iterdir()) == [own], "the spool to drain")
        assert spool_folder.next_abandoned(spool_of(elsewhere)) is None

    assert [(turn["session"], turn["modelCalls"]) for turn in guard.turns()] == [("killed", 10)]


def test_a_spool_that_runs_out_of_room_is_told_and_leaves_a_gap(sidecar):
    sidecar.cli("install")
    printed = play(sidecar, "long_turn", ["sh", "-c", 'ulimit -f 64; exec "$@"', "sh"])["printed"]
    assert sum("cannot spool: cannot write to" in line for line in printed) == 1
    assert "lost events" in printed[-1]

    sidecar.start()
    until(lambda: not any(spool_of(sidecar).iterdir()), "the spool to drain")
    [turn] = sidecar.turns()
    assert (turn["reason"], turn["incomplete"]) == ("completed", True) and turn["lostEvents"] > 5900


def test_a_backlog_that_drains_from_afar_is_one_outage_with_one_notice(sidecar):
    sidecar.cli("install")
    with Relay(sidecar.port, round_trip_s=0.08) as relay:
        relay.stand_before(folder_of(sidecar))
        with playing(sidecar, "backlog") as process:
            said(process)
            sidecar.start()
            last = said(process)
        until(lambda: not any(spool_of(sidecar).iterdir()), "the spool to drain")

    ended = next(n for n, line in enumerate(last["printed"]) if "answers again" in line)
    assert ended == 1 and "is not guarding" in last["printed"][0]
    assert [(turn["modelCalls"], turn["lostEvents"]) for turn in sidecar.turns()] == [(last["reads"], 0)]


@pytest.mark.parametrize(
    ("in_store", "host", "cause"),
    [(True, "localhost", ""), (False, "localhost", "--ca-file"), (True, "127.0.0.1", "Use a name that the")],
)
def test_the_bridge_and_python_trust_the_same_and_name_the_cause(sidecar, tmp_path, in_store, host, cause):
    ca, port = issue(tmp_path / "tls"), free_port()
    listener = f"listener {port} 127.0.0.1\ncertfile {ca.with_name('cert.pem')}\nkeyfile {ca.with_name('key.pem')}\n"
    env = {"SIDECAR_BROKER_PASSWORD": PASSWORD} | ({"SSL_CERT_FILE": str(ca)} if in_store else {})

    async def try_login():
        async with connect(read_login(folder_of(sidecar) / "bridge.json"), print):
            pass

    with Mosquitto(tmp_path / "mosquitto", extra=listener) as mosquitto:
        sidecar.paths.settings.write_text(f'[broker]\nurl = "mqtts://{host}:{port}"\n[bridge]\ndeadline_ms = 4000')
        sidecar.cli("install", env=env)
        [notice] = play(sidecar, "one_step")["printed"]
        if cause:
            with pytest.raises(TrustError, match=cause):
                asyncio.run(try_login())
            assert "is not trusted" in notice and cause in notice
        else:
            asyncio.run(try_login())
            assert " as bridge-" in (mosquitto.folder / "log").read_text() and "certificate" not in notice


def test_silent_connections_keep_no_bridge_waiting_and_are_closed(monkeypatch):
    login = Login(f"mqtt://127.0.0.1:{free_port()}", "sidecar", "password", "dsh")
    monkeypatch.setattr(embedded, "MAX_CONNECTIONS", 8)

    async def scene(stack):
        async with embedded.embedded_broker(login):
            monkeypatch.setattr(embedded, "LOGIN_S", 3600)
            for _ in range(12):
                stack.enter_context(socket.create_connection(login.address))
                await asyncio.sleep(0.01)
            async with connect(login, print) as bus:
                monkeypatch.setattr(embedded, "LOGIN_S", 0.05)
                reader, writer = await asyncio.open_connection(*login.address)
                writer.write(b"\x10")
                assert await asyncio.wait_for(reader.read(), 30) == b""
                writer.close()
                await bus.subscribe("still/here")

    with ExitStack() as stack:
        asyncio.run(scene(stack))
