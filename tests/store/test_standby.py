"""Real daemons on one PostgreSQL and one Mosquitto."""

import json
import queue
import signal
from contextlib import ExitStack, contextmanager
from operator import itemgetter
from types import SimpleNamespace

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from sidecar.demo.model import calls
from sidecar.demo.tools import write as write_tool
from sidecar.protocol.wire import Topics
from tests.daemon.peer import Peer, event, opening, question, verdicts, write
from tests.daemon.test_logs_and_metrics import scrape
from tests.faults.relay import Relay
from tests.support.dsh import Dsh, denied, stop_message
from tests.support.postgres import PASSWORD, Postgres
from tests.support.receiver import Receiver
from tests.support.sidecar import Sidecar
from tests.support.waiting import after, free_port, until

MODEL = "deepseek-v4-flash"


@pytest.fixture
def daemons(tmp_path, mosquitto):
    with ExitStack() as stack:

        def daemon(name, schema, toml="", prefix="dsh"):
            sidecar = stack.enter_context(Sidecar(tmp_path / name, mosquitto, database=schema))
            sidecar.use_prefix(prefix)
            sidecar.configure(toml)
            return sidecar

        yield daemon


@contextmanager
def statuses(login):
    """Each status that is published, in order."""
    heard, client = [], Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set(login.username, login.password)
    client.on_connect = lambda *_: client.subscribe(Topics(login.prefix).status)
    client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
    client.connect(*login.address)
    client.loop_start()
    try:
        until(lambda: heard, "the retained status")
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


def ready(daemon, times=1, timeout=30):
    until(lambda: len(daemon.logged("ready")) >= times, "a takeover", timeout, daemon.process, daemon.log_file)


def spend(**where):
    return event("model_done", model=MODEL, ms=1, input=10_000_000, **where)


def test_a_standby_is_named_by_status_doctor_and_metrics_and_comes_and_goes_unheard(daemons, schema):
    active, standby = daemons("a", schema).start(), daemons("b", schema)
    standby.configure(f"[metrics]\nenabled = true\nport = {(port := free_port())}")
    with statuses(active.login()) as heard:
        for how in (signal.SIGKILL, signal.SIGTERM):
            standby.start(until_logged="standby").stop(how)
        standby.start(until_logged="standby")
        for command in ("status", "doctor"):
            said = " ".join(standby.cli(command, check=False).stdout.split())
            assert f"active: process {active.process.pid}" in said
            assert f"standby: process {standby.process.pid}" in said
        assert "sidecar_active 0.0" in scrape(port)
        assert [(status["up"], status["role"]) for status in heard] == [(True, "active")]

        assert active.stop() == 0
        ready(standby)
        assert "sidecar_active 1.0" in scrape(port)
        until(lambda: len(heard) == 3)
        assert [status["up"] for status in heard] == [True, False, True]
    assert PASSWORD not in active.log_file.read_text() + standby.log_file.read_text()


def test_counts_grants_holds_stops_alerts_and_the_pause_carry_over_and_back(daemons, schema, tmp_path):
    toml = '[budget]\nmax_files = 1\n[spend]\nmax_usd_per_prompt = 1\nat_cap = "wait"'
    toml += '\n[notify]\nurls = ["json://127.0.0.1:9"]'
    first, second = daemons("a", schema, toml).start(), daemons("b", schema, toml).start(until_logged="standby")
    can = {"abilities": ["deny", "notice", "stop", "step", "hold", "cancel"], "harness": "dsh"}

    def begin(name):
        return event("session", session=name, workspace=f"/{name}", **can), event("turn_start", session=name)

    def step():
        return verdicts(peer.send(question("step", session="held", model=MODEL)))

    with Peer(first.login()) as peer:
        peer.send(*begin("granted"), write("a", session="granted"), *begin("held"), spend(session="held"))
        assert step() == ["hold"]
        first.ask("allow", session="granted", files=1)
        last = write("b", session="granted")
        reply = peer.send(last)
        first.kill()
        ready(second)

        assert peer.resend(last) == reply
        assert (verdicts(reply), verdicts(peer.send(write("c", session="granted")))) == (["allow"], ["deny"])
        assert step() == ["hold"]
        until(lambda: second.logged("alert_failed"), "the standby to try the waiting alert")

        first.start(until_logged="standby")
        second.ask("stop", session="held")
        second.ask("pause")
        second.kill()
        ready(first, 2)
    assert first.ask("ping")["status"]["paused"]
    with Peer(first.login()) as peer:
        assert itemgetter("order", "session")(peer.reply()) == ("cancel", "held")


def test_the_standby_delivers_a_waiting_alert_once_and_times_a_turn_that_began_before_it(daemons, schema):
    with Receiver() as receiver:
        receiver.status, toml = 503, f'[notify]\nurls = ["{receiver.url}"]\non = ["failed", "stalled"]'
        first = daemons("a", schema, toml).start()
        second = daemons("b", schema, f"{toml}\nstalled_after_ms = 400").start(until_logged="standby")
        with Peer(first.login()) as peer:
            peer.send(*opening(session="hung"), *opening(), event("turn_end", reason="error", failure="AUTH"))
            until(lambda: first.logged("alert_failed"), "the first try")
            first.kill()
            receiver.status = 200
            until(lambda: len(second.logged("alert_sent")) == 2, "both alerts")
        assert receiver.titles(2) == ["a turn failed", "a turn has stalled"]
    assert second.sql("SELECT id FROM alerts") == []


def test_a_standby_follows_its_settings_while_the_database_is_away(daemons):
    with Postgres() as server:
        daemon = daemons("a", server.new_store())
        login = daemon.login()
        server.kill()
        daemon.start(until_logged="store_away")
        daemon.configure('[budget]\nmax_files = 1\n[guards]\nstep_gate_mode = "fixed"')
        daemon.configure("[budget]\nmax_fiels = 2")
        server.start()
        ready(daemon)
        with Peer(login) as peer:
            assert verdicts(peer.send(*opening(), write("a"), write("b"))) == ["allow", "deny"]


def test_the_doctor_fails_a_standby_that_has_a_broker_of_its_own(daemons, schema, tmp_path):
    daemons("a", schema).start()
    with Sidecar(tmp_path / "laptop", database=schema) as laptop:
        said = laptop.start(until_logged="standby").cli("doctor", check=False).stdout
    assert "Give it its own [broker] prefix" in " ".join(said.split())


def test_a_frozen_daemon_loses_its_lease_answers_nothing_and_stands_by(daemons, schema):
    frozen, standby = daemons("a", schema).start(), daemons("b", schema).start(until_logged="standby")
    with Peer(frozen.login()) as peer, statuses(frozen.login()) as heard:
        peer.send(*opening(), *(write(f"f{n}") for n in range(11)))
        frozen.process.send_signal(signal.SIGSTOP)
        last = write("f11")
        peer.publish(json.dumps({"seq": peer.seq + 1, "events": [last]}))
        ready(standby, timeout=60)
        assert verdicts(peer.send(last)) == ["allow"]
        new = standby.ask("ping")["status"]["daemon"]

        frozen.process.send_signal(signal.SIGCONT)
        until(lambda: frozen.logged("standby"), "the old daemon to stand by")
        assert verdicts(peer.send(write("f12"))) == ["deny"]
        until(lambda: heard[-1].get("daemon") == new)
        assert {status["daemon"] for status in heard[1:] if status["up"]} == {new}

        standby.kill()
        ready(frozen, 2)
        assert verdicts(peer.send(write("f13"))) == ["deny"]


def test_a_daemon_that_is_cut_off_from_the_broker_alone_gives_way_to_a_standby(daemons, schema, mosquitto, tmp_path):
    toml = "[budget]\nmax_files = 1"
    with Relay(mosquitto.port) as relay:
        way = SimpleNamespace(url=relay.url, port=None, password_file=mosquitto.password_file, ca_file="")
        with Sidecar(tmp_path / "a", way, database=schema) as cut_off:
            cut_off.configure(toml)
            cut_off.start()
            standby = daemons("b", schema, toml).start(until_logged="standby")
            with Peer(standby.login()) as peer:
                assert verdicts(peer.send(*opening(), write("a"))) == ["allow"]
                relay.broker_port = free_port()
                relay.cut()
                ready(standby)
                assert verdicts(peer.send(write("b"))) == ["deny"]
            until(lambda: cut_off.logged("standby"), "the old daemon to stand by")
            assert "no connection to the broker" in cut_off.logged("lease_lost")[0]["cause"]


@pytest.mark.parametrize("asked", ["a copy of a frame", "a new frame", "a query"])
def test_a_daemon_whose_number_is_stale_answers_nothing(daemons, schema, asked):
    daemon = daemons("a", schema).start()
    with Peer(daemon.login()) as peer:
        frame = {"seq": peer.send(*opening(), write("a"))["seq"] + (asked == "a new frame"), "events": [write("b")]}
        daemon.process.send_signal(signal.SIGSTOP)
        schema.sql("UPDATE prefixes SET fence = fence + 1")
        if asked == "a query":
            peer._client.publish(peer._events.replace("/events/", "/query/"), '{"id": 1, "query": "ping"}')
        else:
            peer.publish(json.dumps(frame))
        daemon.process.send_signal(signal.SIGCONT)
        ready(daemon, 2)
        with pytest.raises(queue.Empty):
            peer._replies.get_nowait()
    assert [entry["cause"] for entry in daemon.logged("lease_lost")] == ["another daemon has taken over"]


def test_the_daemon_waits_for_its_database_returns_by_itself_and_stops_while_it_hangs(daemons):
    with Postgres() as server:
        daemon = daemons("a", server.new_store())
        server.kill()
        daemon.start(until_logged="store_away")
        server.start()
        ready(daemon)
        with Peer(daemon.login()) as peer, statuses(daemon.login()) as heard:
            peer.send(*opening(), *(write(f"f{n}") for n in range(11)))
            server.kill()
            until(lambda: not heard[-1]["up"], "the status to go down, so that on_failure applies at once")
            assert "the database is away" in " ".join(daemon.cli("doctor", check=False).stdout.split())
            assert "the database is away" in daemon.cli("status", check=False).stderr
            server.start()
            ready(daemon, 2)
            assert verdicts(peer.send(write("f11"), write("f12"))) == ["allow", "deny"]

            server.freeze()
            peer.publish(json.dumps({"seq": peer.seq + 1, "events": [write("f13")]}))
            assert daemon.stop() == 0
            until(lambda: not heard[-1]["up"], "the status to go down")


def test_a_slow_commit_blocks_neither_the_event_loop_nor_sigterm(daemons, schema):
    daemon = daemons("a", schema, f"[metrics]\nenabled = true\nport = {(port := free_port())}").start()
    schema.sql(
        "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END';"
        " CREATE TRIGGER slowly BEFORE INSERT ON running EXECUTE FUNCTION slowly()"
    )
    named = f"application_name LIKE 'process {daemon.process.pid} %'"
    sleeping = f"FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND {named}"
    with Peer(daemon.login()) as peer, statuses(daemon.login()) as heard:
        peer.publish(json.dumps({"seq": 1, "events": opening()}))
        until(lambda: schema.sql(f"SELECT 1 {sleeping}"), "the commit")

        assert "sidecar_active 1.0" in scrape(port)
        assert daemon.stop() == 0
        until(lambda: not heard[-1]["up"], "the status to go down")
    assert daemon.logged("lease_lost") == []
    schema.sql(f"SELECT pg_terminate_backend(pid) {sleeping}")


def test_a_commit_whose_outcome_is_unknown_takes_effect_once(daemons, schema):
    daemon = daemons("a", schema).start()
    with Peer(daemon.login()) as peer:
        peer.send(*opening())
        # The commit waits inside the server until the daemon is dead, and then goes through.
        with schema.connect() as other:
            other.execute("LOCK state IN SHARE MODE")
            peer.publish(json.dumps({"seq": peer.seq + 1, "events": [done := spend()]}))
            waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'state'::regclass AND mode ~ 'RowEx'"
            [(backend,)] = until(lambda: schema.sql(waiting), "the commit")
            daemon.kill()
        until(lambda: not schema.sql(f"SELECT 1 FROM pg_stat_activity WHERE pid = {backend}"))
        daemon.start()
        peer.send(done)
        peer.send(event("turn_end", reason="completed"))
    assert [turn["tokens"]["total"] for turn in daemon.turns(1)] == [10_000_000]


def test_a_wrong_password_ends_the_start_with_its_cause(daemons, schema):
    done = daemons("a", schema).cli("run", check=False, env={"SIDECAR_STORE_PASSWORD": "a-wrong-one"}, timeout=60)
    assert (done.returncode, "refused the login" in done.stderr) == (1, True)


def test_one_prefixes_spending_stops_anothers_agents(daemons, schema):
    web, data = (daemons(name, schema, "[spend]\nmax_usd_per_month = 1", name).start() for name in ("web", "data"))
    with Peer(web.login()) as spender, Peer(data.login()) as other:
        assert verdicts(other.send(*opening(session="d"), question("step", session="d", model=MODEL))) == ["allow"]
        spender.send(*opening(), spend(), event("turn_end", reason="completed"))
        until(lambda: verdicts(other.send(question("step", session="d", model=MODEL))) == ["stop"], "the cap")
        other.send(event("turn_end", session="d", reason="error"))
    assert {turn["session"] for turn in web.json("turns", "--all") if "session" in turn} == {"s", "d"}


def test_a_real_dshs_turn_goes_on_from_the_same_counts_when_the_active_daemon_is_killed(
    daemons, schema, model, tmp_path
):
    toml = "[bridge]\ndeadline_ms = 30000\n[budget]\nmax_files = 3\n[spend]\nmax_usd_per_prompt = 1"
    toml += f'\n[prices.models."{MODEL}"]\ninput = 4000\noutput = 0'
    active, standby = daemons("a", schema, toml).start(), daemons("b", schema, toml).start(until_logged="standby")
    active.cli("install")

    def fail_over():
        active.kill()
        ready(standby)

    steps = [calls(write_tool("a"), write_tool("b")), after(fail_over, calls(write_tool("c"), write_tool("d")))]
    steps += [calls(write_tool("a")), calls(write_tool("b"))]
    with Dsh(active.dsh_home, tmp_path / "workspace", model) as dsh:
        result = dsh.sdk().run(model.script("go", steps))
        [turn] = standby.turns(1)

    assert denied(result) == [False, False, False, True, False]
    assert "$1.20 of $1.00" in stop_message(result)
    assert (turn["toolCalls"], turn["blocked"], turn["modelCalls"], turn["costUsd"]) == (4, 1, 3, 1.2)
    assert (turn["unchecked"], turn["incomplete"]) == (0, False)
