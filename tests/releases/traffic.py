"""What is said to a daemon and heard from it, alike when a release is recorded and when today's version is tested."""

import json
import re
import urllib.request
from collections import defaultdict

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.daemon.peer import Peer, event, opening
from tests.releases.clock import Shift
from tests.releases.compare import fields
from tests.releases.release import PRICES
from tests.support.waiting import free_port, until

SETTINGS = f"""{PRICES}
[spend]
max_usd_per_session = 10
[guards]
step_gate_mode = "fixed"
[bridge]
deadline_ms = 30000
"""


class Tap:
    """Hears every message on the bus."""

    def __init__(self, login):
        self._heard = []
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.username_pw_set(login.username, login.password)
        client.on_connect = lambda *_: client.subscribe(f"{login.prefix}/v1/#")
        client.on_message = lambda _, __, message: self._heard.append(message)
        client.connect(*login.address)
        client.loop_start()
        self.status = until(lambda: self.heard("status"), "the retained status")[0]

    def heard(self, topic):
        return [json.loads(message.payload) for message in self._heard if message.topic.split("/")[2] == topic]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._client.disconnect()
        self._client.loop_stop()


def start(sidecar):
    """Starts the daemon that the scenes are played to, and returns the port of its metrics."""
    port = free_port()
    sidecar.configure(f"{SETTINGS}[metrics]\nenabled = true\nport = {port}")
    sidecar.start()
    return port


def replay(sidecar, name, exchanges):
    """Sends a bridge's frames again, with today's times and ids of decisions, and returns the replies."""
    replies, ids = [], {}
    shift = Shift(max(item["at"] for exchange in exchanges for item in exchange["frame"]["events"]))
    with Peer(sidecar.login(), name) as peer:
        for exchange in exchanges:
            frame = shift(exchange["frame"])
            for item in frame["events"]:
                if item["type"] == "applied":
                    item["decisions"] = [ids[old] for old in item["decisions"] if old in ids]
            peer.publish(json.dumps(frame))
            replies.append(peer.reply())
            ids.update(zip(_decisions(exchange["reply"]), _decisions(replies[-1]), strict=False))
    return replies


def _decisions(reply):
    return [decision for command in reply.get("commands", ()) for decision in command.get("decisions", ())]


def kinds(reply):
    return [(command["question"], command["command"]) for command in reply.get("commands", ())]


def observe(sidecar, metrics_port):
    """After the scenes: the fields of each answer and log event, and the metrics. It stops the daemon."""
    with Tap(sidecar.login()) as tap:
        status = tap.status
    answers = _answers(sidecar) | {"status": status, "refusal": _misbehave(sidecar)}
    answers["doctor"] = sidecar.json("doctor", "--quick")
    answers["advice reject"] = sidecar.json("advice", "reject", "idle")
    metrics = _metrics(metrics_port)
    sidecar.configure("mode = 'unheard of'")
    sidecar.configure(SETTINGS)
    sidecar.stop()
    logged = defaultdict(set)
    for line in sidecar.log_file.read_text().splitlines():
        if line.startswith("{"):
            entry = json.loads(line)
            logged[entry["event"]] |= fields(entry)
    return {
        "bridge_settings": status["settings"],
        "answers": {name: sorted(fields(answer)) for name, answer in answers.items()},
        "log": {name: sorted(found) for name, found in sorted(logged.items())},
        "metrics": metrics,
    }


def _answers(sidecar):
    denial = sidecar.json("decisions", "--policy", "budget")[0]
    turn = {"session": denial["session"], "turn": denial["turn"]}
    queries = {
        "ping": {},
        "card": turn,
        "ledger": {"limit": 100},
        "advise": {"kind": "tool", "decision": "accept", "note": "a note", **turn},
        "in_force": {},
        "turn_cost": {"session": turn["session"], "arguments": {"turns": 2, "days": 2}},
        "pause": {"for_ms": 600_000},
        "resume": {},
        "forget": {"project": "/repo"},
    }
    answers = {query: sidecar.ask(query, **args) for query, args in queries.items()}
    # The turns' order depends on the replay's pace, and their fields differ, so the pages hold every turn.
    newest_at, _ = sidecar.ask("ledger", limit=1)["before"]
    page = sidecar.ask("ledger", limit=1, before=[newest_at + 1, 0])
    page["days"] += sidecar.ask("ledger", limit=100, before=page["before"])["days"]
    return answers | {"ledger's next page": page}


def _misbehave(sidecar):
    """Reports a gap and a late command, then sends a bad event and a bad frame. Returns the reply to the last."""
    with Peer(sidecar.login(), "faulty") as peer:
        late = event("applied", command="deny", decisions=[1], status="late")
        peer.send(*opening(), event("gap", lost=2), late, event("turn_end", reason="completed"))
        peer.send(event("turn_end", reason=7))
        peer.publish('{"seq": 3, "events": 7}')
        return peer.reply()


def _metrics(port):
    """Each metric's type, and each series without its value."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics") as response:
        text = response.read().decode()
    return sorted(re.findall(r"(?m)^(?:# TYPE sidecar_.*|sidecar_\S+)", text))
