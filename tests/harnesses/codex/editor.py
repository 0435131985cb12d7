"""Talks to `codex app-server` over its standard streams, as an editor does."""

import json
import subprocess
import threading
from itertools import count

from tests.support.waiting import until


class Editor:
    """One server with one thread. The driver ends the server."""

    def __init__(self, codex):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = [codex.binary, "app-server"]
        self.server = subprocess.Popen(command, env=codex.env, cwd=codex.workspace, text=True, **streams)
        self.messages, self._ids = [], count(1)
        threading.Thread(target=self._listen, daemon=True).start()
        self.call("initialize", clientInfo={"name": "an-editor", "version": "1"})
        model = {"model": "gpt-5.5"} if codex.direct else {}
        self.thread = self.call("thread/start", cwd=str(codex.workspace), **model)["thread"]["id"]

    def _listen(self):
        for line in self.server.stdout:
            self.messages.append(json.loads(line))

    def call(self, method, **params):
        number = next(self._ids)
        print(json.dumps({"id": number, "method": method, "params": params}), file=self.server.stdin, flush=True)
        return until(lambda: [each for each in self.messages if each.get("id") == number], method)[0]["result"]

    def prompt(self, text="go"):
        """Starts a turn, and returns its id."""
        return self.call("turn/start", threadId=self.thread, input=[{"type": "text", "text": text}])["turn"]["id"]

    def wait_for(self, text):
        until(lambda: text in json.dumps(self.messages), text)

    def wait_for_turns(self, number):
        until(lambda: sum(each.get("method") == "turn/completed" for each in self.messages) >= number)
