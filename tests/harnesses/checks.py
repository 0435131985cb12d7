"""Settings and assertions that the tests of all harnesses share."""

import json
import threading
from collections import Counter
from contextlib import contextmanager

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support.sidecar import PATIENT
from tests.support.waiting import until

MODELS = ("claude-opus-5-6", "gpt-6.3-astra", "gpt-5.5", "gemini-2.5-pro", "deepseek-flash", "deepseek-v4-flash")
PRICES = "".join(
    f'[prices.models."{model}"]\ninput = 1000\noutput = 0\ncache_read = 0\ncache_write = 0\n' for model in MODELS
)
"""A step with the scripted model's usual 100 tokens of input costs $0.10."""


def guard(agent, toml="", bridge=PATIENT):
    agent.sidecar.configure(f"{toml}\n{bridge}")
    agent.install()
    return agent.sidecar.start()


def held_session(sidecar):
    holds = "SELECT session FROM decisions WHERE command = 'hold' AND status = 'applied'"
    return until(lambda: sidecar.sql(holds), "a hold")[0]["session"]


def failures(sidecar):
    findings = map(json.loads, sidecar.cli("doctor", "--json", check=False).stdout.splitlines())
    return " ".join(finding["detail"] for finding in findings if finding["status"] == "fail")


def tokens(turns):
    total = Counter()
    for turn in turns:
        total.update({name: turn["tokens"][name] for name in ("input", "output", "cacheRead", "cacheWrite")})
    return +total


def served(model):
    used = model.served
    written = used["cache_write"] + used["cache_write_1h"]
    return +Counter(input=used["input"], output=used["output"], cacheRead=used["cache_read"], cacheWrite=written)


@contextmanager
def overhearing(sidecar):
    """Every message on the bus meanwhile."""
    login, payloads, subscribed = sidecar.login(), [], threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set(login.username, login.password)
    client.on_message = lambda client, userdata, message: payloads.append(message.payload)
    client.on_connect = lambda *_: client.subscribe(f"{login.prefix}/#")
    client.on_subscribe = lambda *_: subscribed.set()
    client.connect(*login.address)
    client.loop_start()
    try:
        assert subscribed.wait(30)
        yield payloads
    finally:
        client.disconnect()
        client.loop_stop()
