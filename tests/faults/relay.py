"""Stands between bridges and their broker, on loopback. It can be far away, be cut, and mistreat frames and replies."""

import json
import queue
import socket
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

PUBLISH = 3
FATES = {"passed": 94, "dropped": 2, "delayed": 2, "doubled": 2}


class Seen:
    """What has passed through one or more relays."""

    def __init__(self):
        self.fates = Counter()
        self.answered = set()
        """The calls, by session and id, for which a bridge had the daemon's verdict in time."""
        self.verdicts = defaultdict(set)
        """The different lists of commands with which each frame was answered."""
        self.daemons = defaultdict(list)
        """For each bridge, the daemons that answered its pings, in order."""

    def note(self, topic, message):
        for event in message.get("events", ()):
            if event["type"] == "tool_done" and not event.get("unchecked"):
                self.answered.add((event["session"], event["call"]))
        if "commands" in message:
            self.verdicts[topic, message["seq"]].add(hash(json.dumps(message["commands"])))
        if message.get("id") == 0 and "result" in message:
            self.daemons[topic].append(message["result"]["status"]["daemon"])


class Relay(ThreadingTCPServer):
    """With `random`, it drops, delays and doubles messages."""

    daemon_threads = True

    def __init__(self, broker_port, random=None, longest_delay_s=0, *, round_trip_s=0, seen=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"mqtt://127.0.0.1:{self.server_address[1]}"
        self.broker_port, self.random, self.longest_delay_s = broker_port, random, longest_delay_s
        self.round_trip_s, self.seen, self.lines = round_trip_s, seen or Seen(), set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def stand_before(self, folder, *others):
        """Has the bridge that is installed in the folder go through this relay, and any others."""
        login, url = folder / "bridge.json", ",".join(relay.url for relay in (self, *others))
        login.write_text(json.dumps(json.loads(login.read_text()) | {"url": url}))

    def cut(self):
        for line in self.lines.copy():
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

    def carry(self, source, sink):
        on_the_way = queue.SimpleQueue()

        def send(packet):
            on_the_way.put((time.monotonic() + self.round_trip_s / 2, packet))

        delivering = threading.Thread(target=_deliver, args=(on_the_way, sink), daemon=True)
        delivering.start()
        with suppress(OSError), source.makefile("rb") as stream:
            for header, body in _packets(stream):
                fate = self._fate(body) if header[0] >> 4 == PUBLISH else "passed"
                if fate in ("passed", "doubled"):
                    send(header + body)
                if fate in ("delayed", "doubled"):
                    threading.Timer(self.random.random() ** 3 * self.longest_delay_s, send, [header + body]).start()
        send(b"")
        delivering.join()

    def _fate(self, body):
        start = 2 + int.from_bytes(body[:2])
        message = json.loads(body[start:])
        self.seen.note(body[2:start], message)
        if "seq" not in message or not self.random:
            return "passed"
        [fate] = self.random.choices(list(FATES), list(FATES.values()))
        self.seen.fates[fate] += 1
        return fate


def _deliver(on_the_way, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            due, packet = on_the_way.get()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            if not packet:
                break
            sink.sendall(packet)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class _Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker:
            self.server.lines.add(self.request)
            back = threading.Thread(target=self.server.carry, args=(broker, self.request), daemon=True)
            back.start()
            self.server.carry(self.request, broker)
            back.join()
        self.server.lines.discard(self.request)


def _packets(stream):
    """MQTT's fixed header is a byte of flags and then a length, seven bits to a byte."""
    while len(header := stream.read(2)) == 2:
        while header[-1] & 0x80 and (more := stream.read(1)):
            header += more
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:]))
        if len(body := stream.read(length)) < length:
            return
        yield header, body
