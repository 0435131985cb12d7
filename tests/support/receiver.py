"""A receiver of alerts on loopback, which can hang or fail."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import until

SECRET = "a-secret-token"


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_address[1]}/{SECRET}"
        self.taken, self.tries, self.status, self.awake = [], 0, 200, threading.Event()
        self.failing_topics = set()
        self.awake.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def titles(self, at_least):
        until(lambda: len(self.taken) >= at_least, f"{at_least} alerts")
        return [alert["title"].partition(": ")[2] for alert in self.taken]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server, status = self.server, 500 if alert.get("topic") in self.server.failing_topics else self.server.status
        server.tries += 1
        server.awake.wait()
        if status == 200:
            server.taken.append(alert)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass
