"""A bridge's place on the bus, from which a test sends whatever frames it likes."""

import itertools
import json
import queue
import socket
import ssl
import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from sidecar.protocol.wire import Topics

_ids = itertools.count(1)


def event(kind, /, session="s", turn=1, **fields):
    return {"type": kind, "session": session, "turn": turn, "at": round(time.time() * 1000), "mono": 0, **fields}


def question(kind, /, **fields):
    return event(kind, id=next(_ids), **fields)


def opening(**where):
    return [event("session", workspace="/repo", **where), event("turn_start", **where)]


def call(tool, text, **fields):
    return question("tool_call", call=f"call_{next(_ids)}", tool=tool, digest=next(_ids), text=text, **fields)


def write(path, **fields):
    return call("write", {"file_path": path}, sizes={"content": 1}, **fields)


def verdicts(reply):
    return [command["command"] for command in reply["commands"] if command["command"] != "notice"]


class Peer:
    def __init__(self, login, name="peer"):
        topics = Topics(login.prefix)
        self.seq, self._replies = 0, queue.Queue()
        self._events = f"{topics.events}{login.username}/{name}"
        replies = f"{topics.reply}{login.username}/{name}"
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.username_pw_set(login.username, login.password)
        if login.tls:
            client.tls_set_context(ssl.create_default_context(cadata=login.ca))
        client.on_connect = lambda *_: client.subscribe(replies)
        client.on_subscribe = lambda *_: self._replies.put("subscribed")
        client.message_callback_add(replies, lambda _, __, message: self._replies.put(json.loads(message.payload)))
        client.connect(*login.address)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        assert self.reply() == "subscribed"

    def publish(self, payload):
        self._client.publish(self._events, payload)

    def reply(self):
        return self._replies.get(timeout=30)

    def send(self, *events, **fields):
        self.seq += 1
        return self.resend(*events, **fields)

    def resend(self, *events, **fields):
        self.publish(json.dumps({"seq": self.seq, "events": events, **fields}))
        return self.reply()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._client.disconnect()
        self._client.loop_stop()
