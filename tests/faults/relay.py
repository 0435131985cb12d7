"""Stands between bridges and their broker, on loopback, and drops, delays and doubles frames and replies."""

import json
import socket
import threading
from collections import Counter
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

PUBLISH = 3
FATES = {"passed": 94, "dropped": 2, "delayed": 2, "doubled": 2}


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, broker_port, random, longest_delay_s):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"mqtt://127.0.0.1:{self.server_address[1]}"
        self.broker_port, self.random, self.longest_delay_s = broker_port, random, longest_delay_s
        self.fates = Counter()
        self.answered = set()
        """The calls, by session and id, for which a bridge had the daemon's verdict in time."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def carry(self, source, sink):
        lock = threading.Lock()

        def send(packet):
            with lock, suppress(OSError):
                sink.sendall(packet)

        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), source.makefile("rb") as stream:
            for header, body in _packets(stream):
                fate = self._fate(body) if header[0] >> 4 == PUBLISH else "passed"
                if fate in ("passed", "doubled"):
                    send(header + body)
                if fate in ("delayed", "doubled"):
                    threading.Timer(self.random.random() ** 3 * self.longest_delay_s, send, [header + body]).start()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _fate(self, body):
        message = json.loads(body[2 + int.from_bytes(body[:2]) :])
        if "seq" not in message:
            return "passed"
        for event in message.get("events", ()):
            if event["type"] == "tool_done" and not event.get("unchecked"):
                self.answered.add((event["session"], event["call"]))
        [fate] = self.random.choices(list(FATES), list(FATES.values()))
        self.fates[fate] += 1
        return fate


class _Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker:
            back = threading.Thread(target=self.server.carry, args=(broker, self.request), daemon=True)
            back.start()
            self.server.carry(self.request, broker)
            back.join()


def _packets(stream):
    """MQTT's fixed header is a byte of flags and then a length, seven bits to a byte."""
    while len(header := stream.read(2)) == 2:
        while header[-1] & 0x80 and (more := stream.read(1)):
            header += more
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:]))
        if len(body := stream.read(length)) < length:
            return
        yield header, body
