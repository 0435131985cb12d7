"""Has a release's daemon write a store with one of everything, and notes how that daemon goes on from it."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

from tests.daemon.peer import Peer, call, event, question, write
from tests.releases.clock import DAY_MS, iso, noon_zone, now_ms
from tests.releases.old_store import listings, spreadsheet
from tests.releases.release import PRICES
from tests.support.mosquitto import Mosquitto
from tests.support.sidecar import Sidecar

CAPS = """
[spend]
max_usd_per_prompt = 2
max_usd_per_session = 50
max_usd_per_project_day = 60
max_usd_per_day = 70
max_usd_per_month = 500
"""


class Agent:
    """A session that acts on the daemon's commands as a bridge does. Its clock starts at `at`."""

    def __init__(self, peer, session, at, workspace="/repo", **more):
        self.peer, self.session, self.at, self.mono, self.turn, self.exchanges = peer, session, at, 0, 0, []
        self.send(event("session", workspace=workspace, **more))

    def send(self, item, ms=10):
        self.at, self.mono = self.at + ms, self.mono + ms
        item |= {"session": self.session, "turn": self.turn, "at": self.at, "mono": self.mono}
        reply = self.peer.send(item)
        self.exchanges.append({"frame": {"seq": self.peer.seq, "events": [item]}, "reply": reply})
        commands = reply.get("commands", [])
        for given in commands:
            if given.get("decisions"):
                self.send(event("applied", command=given["command"], decisions=given["decisions"], status="applied"))
        return commands[-1]["command"] if commands else None

    def begin(self, prompt=True):
        self.turn += 1
        self.send(event("turn_start"))
        if prompt:
            self.send(event("message", kind="person"))

    def think(self, cents, model="deepseek-flash"):
        if self.send(question("step", model=model)) == "allow":
            usage = {"input": 900, "output": cents, "cache_read": 300}
            self.send(event("model_done", model=model, ms=800, first_chunk_ms=90, text_chars=40, **usage), 800)

    def use(self, asked, outcome="ok", ms=40, **more):
        if self.send(asked) != "allow":
            outcome, ms = "denied", 0
        self.send(
            event("tool_done", call=asked["call"], outcome=outcome, digest=5, started=self.mono, ms=ms, **more), ms
        )

    def end(self, reason="completed"):
        self.send(event("turn_end", reason=reason))


def _slow():
    return call("bash", {"command": "make world"}, can_background=True)


def _missing():
    return call("read", {"file_path": "missing.md"}) | {"digest": 404}


def _history(peer, laptop, now):
    for days, who, project in ((3, peer, "/repo"), (2, laptop, "/repo"), (1, peer, "/srv/网站")):
        agent = Agent(who, f"day-{days}", now - days * DAY_MS, project)
        for files in (3, 13):
            agent.begin()
            agent.think(10 + days)
            for n in range(files):
                agent.use(write(f"f{n}.py"))
            agent.end()

    start = now - 600_000
    parent = Agent(peer, "parent", start)
    parent.begin()
    parent.think(20)
    parent.use(_slow(), ms=75_000)
    child = Agent(peer, "child", parent.at, parent="parent")
    child.begin(prompt=False)
    child.think(30)
    child.send(question("cutoff", digest=1))
    child.end("max-tokens")
    child.begin(prompt=False)
    child.send(question("cutoff", digest=2, queued=True))
    child.end("max-tokens")
    parent.end()

    odd = Agent(laptop, "odd", start + 1000, "/notes")
    odd.begin()
    odd.think(5, "a-model-with-no-price")
    odd.send(event("model_retry"))
    odd.end("error")
    odd.begin()
    odd.use(write("a.py"), unchecked=True)
    odd.send(event("gap", lost=3))
    odd.end("aborted")

    job = Agent(peer, "job", start + 1500, "/repo/tree", project="/repo", harness="claude-code", job="nightly")
    job.begin()
    job.think(7)
    job.send(event("model_done", model="deepseek-v4-flash", provider="proxy", output=3, estimated=True))
    job.send(event("turn_end", reason="error", failure="RATE_LIMIT"))

    spender = Agent(peer, "spender", start + 2000)
    spender.begin()
    for cents in (170, 40, 1):
        spender.think(cents)
    spender.end("stopped")


def _left_running(peer, now):
    agent = Agent(peer, "running", now - 10_000)
    agent.begin()
    agent.think(150)
    for n in range(11):
        agent.use(write(f"f{n}.py"))
    agent.use(_slow())
    return agent


def _go_on(agent):
    """Each verdict here depends on something in the store."""
    agent.use(_missing(), "error")
    agent.use(_slow())
    for name in ("f0.py", "twelfth.py", "granted.py", "fourteenth.py"):
        agent.use(write(name))
    for cents in (20, 35, 1):
        agent.think(cents)
    agent.end("stopped")


def _import(sidecar, now):
    turn = {"session": "imported", "totalMs": 130_000, "modelMs": 3500, "toolMs": 126_200, "otherMs": 300}
    turn |= {"modelCalls": 4, "toolCalls": 3, "retries": 0, "errors": 0, "slowest": ["bash 2m5s", "grep 1.2s"]}
    turn |= {"blocked": 3, "byStep": 2, "byRetry": 0, "bySlow": 1, "suggestion": "工具用时较多", "gate": 8}
    lines = [json.dumps(turn | {"turn": n, "at": iso(now - (22 - n) * DAY_MS)}) + "\n" for n in (1, 2)]
    sidecar.dsh_home.mkdir(exist_ok=True)
    (sidecar.dsh_home / "turnkeeper.jsonl").write_text("".join(lines))
    sidecar.cli("import")


def _dump(store):
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as db:
        marks = [(name, db.execute(f"PRAGMA {name}").fetchone()[0]) for name in ("application_id", "user_version")]
        return "\n".join([*(f"PRAGMA {name} = {value};" for name, value in marks), *db.iterdump(), ""])


def record_store(folder, command):
    """The text of `store.sql`, and the content of `store.json`."""
    now = now_ms()
    settings = f'timezone = "{noon_zone(now)}"\n{PRICES}{CAPS}'
    with (
        Mosquitto(folder / "mosquitto", ("sidecar", "laptop")) as broker,
        Sidecar(folder, mosquitto=broker, command=command) as sidecar,
    ):
        sidecar.configure(settings)
        login = sidecar.start().login()
        with Peer(login) as peer, Peer(replace(login, username="laptop")) as laptop:
            _import(sidecar, now)
            _history(peer, laptop, now)
            agent = _left_running(peer, now)
            sidecar.cli("allow", "running", "--files", 1)
            for _ in range(2):  # a grant clears the count of failures
                agent.use(_missing(), "error")
            for answer in ("accept tool --note 测试太慢", "reject model", "accept retry", "undo retry"):
                sidecar.cli("advice", *answer.split())
            paused_until = sidecar.ask("pause", for_ms=DAY_MS)["paused_until"]
            sidecar.kill()
            dump = _dump(sidecar.paths.store)
            recorded = {"at": now, "settings": settings, "paused_until": paused_until}
            recorded |= {"listings": listings(sidecar), "csv": spreadsheet(sidecar)}

            sidecar.start().ask("resume")
            del agent.exchanges[:-1]  # the last frame comes again, as after a lost reply
            _go_on(agent)
            recorded |= {"sequel": agent.exchanges, "listings_after_sequel": listings(sidecar)}
    return dump, recorded
