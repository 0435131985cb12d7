import pytest

from tests.daemon.peer import Peer, event, question, verdicts

PRICE = "[prices.models.cent]\ninput = 10000\noutput = 0\n"
ABILITIES = ["deny", "notice", "stop", "followup", "step", "task", "hold", "retry", "cancel"]


class Agent:
    """One session on a peer's connection, with a bridge that can do everything."""

    def __init__(self, peer, name="s", **announced):
        self.peer, self.name, self.turn, self.orders = peer, name, 0, []
        self.send("session", **{"workspace": "/repo", "abilities": ABILITIES} | announced)
        self.prompt("task" if "parent" in announced else "person")

    def exchange(self, *events):
        reply = self.peer.send(*({**each, "session": self.name, "turn": self.turn} for each in events))
        while "order" in reply:
            self.orders.append(reply)
            reply = self.peer.reply()
        return reply

    def send(self, kind, /, **fields):
        self.exchange(event(kind, **fields))
        return self

    def prompt(self, kind="person"):
        self.turn += 1
        return self.send("turn_start").send("message", kind=kind)

    def end(self, reason="completed", **fields):
        return self.send("turn_end", reason=reason, **fields)

    def step(self, cents=0):
        [verdict] = verdicts(reply := self.exchange(question("step", model="cent")))
        self.text = reply["commands"][-1].get("text", "")
        if verdict == "allow":
            self.send("model_done", model="cent", input=cents)
        return verdict

    def call(self, asked):
        [verdict] = verdicts(self.exchange(asked))
        self.send(
            "tool_done", call=asked["call"], outcome="ok" if verdict == "allow" else "denied", digest=asked["digest"]
        )
        return verdict

    def order(self):
        return self.orders.pop(0) if self.orders else self.peer.reply()


@pytest.fixture
def start(sidecar):
    """Starts the daemon with these settings, and gives a connection to it."""
    peers = []

    def run(toml=""):
        sidecar.configure(f"{toml}\n{PRICE}")
        if not sidecar.running:
            sidecar.start()
        peers.append(Peer(sidecar.login(), f"peer{len(peers)}"))
        return peers[-1]

    yield run
    for peer in peers:
        peer.__exit__()
