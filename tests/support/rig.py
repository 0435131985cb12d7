"""The engine and a real store in this process, spoken to in wire events, with a clock that the test moves."""

import asyncio
import json
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from policies.units import digest
from sidecar.engine.core import Batch, Engine
from sidecar.harnesses import TRAITS
from sidecar.paths import Paths
from sidecar.protocol import wire
from sidecar.settings import parse
from sidecar.store import Store
from sidecar.store.turns import decode_turn
from tests.support.waiting import until

PEAK = "2026-12-02T02:00:00+00:00"


def millis(time):
    return round(datetime.fromisoformat(time).timestamp() * 1000)


@dataclass
class Answer:
    command: str
    text: str
    notices: list[str]
    delay_ms: int = 0
    call: str = ""
    remedy: str = ""

    @property
    def denied(self):
        return self.command in ("deny", "stop")


class Rig:
    def __init__(self, file, toml="", extra_policies=(), database=None):
        """With `database`, a schema of the tests' PostgreSQL, the store is there and not in `file`."""
        self.store_toml = database.toml() if database else ""
        self.file, self.now, self.ids = file, millis(PEAK), 0
        self._runner, self._extra = asyncio.Runner(), tuple(extra_policies)
        self.settings = self._parse(toml)
        self._open()

    def _parse(self, toml):
        toml = toml if "[store]" in toml else f"{toml}\n{self.store_toml}"
        settings = parse(toml if "timezone" in toml else f'timezone = "UTC"\n{toml}')
        return replace(settings, policies=settings.policies + self._extra)

    def _in_loop(self, work):
        async def run():
            return work()

        return self._runner.run(run())

    def _open(self):
        if self.store_toml:
            self.store = Store.open_to_serve(self.settings, Paths(self.file, self.file.parent))
            until(lambda: self.run(self.store.lease.acquire()), "the lease")
            self.store.attach()
        else:
            self.store = Store.open(self.file)
        self.db = self.store.db
        self.engine = self._in_loop(lambda: Engine(self.store, self.settings, TRAITS))

    def _shut(self):
        self._in_loop(self.engine.__exit__)
        self.store.close()

    def run(self, work):
        return self._runner.run(work)

    def restart(self):
        self._shut()
        self._open()

    def configure(self, toml):
        self.settings = self._parse(toml)
        self._in_loop(lambda: self.engine.configure(self.settings))

    def send(self, *events, host="sidecar", gone=()):
        judgement = self.run(self.engine.decide([Batch(host, f"{host}/bridge", events)], gone))
        self.run(self.store.commit(judgement.changes))
        answers = []
        for verdict in judgement.verdicts.get(f"{host}/bridge", ()):
            *notices, last = verdict.commands()
            told = [notice.text for notice in notices]
            answers.append(Answer(last.command, last.text, told, last.delay_ms, remedy=last.remedy))
        return answers

    def session(self, name="root", **options):
        """A session whose first turn has begun."""
        return Session(self, name, **options).prompt()

    def turns(self):
        return [
            decode_turn(record) for (record,) in self.db.execute("SELECT record FROM turns ORDER BY started, turn, id")
        ]

    def decisions(self, command):
        statement = "SELECT policy, text, status FROM decisions WHERE command = ? ORDER BY id"
        return self.db.execute(statement, (command,)).fetchall()

    def close(self):
        self._shut()
        self._runner.close()


class Session:
    def __init__(self, rig, name, parent=None, workspace="/repo", platform="posix", host="sidecar", **declared):
        self.rig, self.name, self.host, self.turn, self.cwd = rig, name, host, 0, workspace
        self.send(wire.Session, workspace=workspace, parent=parent, platform=platform, **declared)

    def event(self, kind, /, **fields):
        if issubclass(kind, wire.Question):
            self.rig.ids += 1
            fields["id"] = self.rig.ids
        return kind(session=self.name, turn=self.turn, at=self.rig.now, mono=self.rig.now % 10**11, **fields)

    def send(self, kind, /, **fields):
        answers = self.rig.send(self.event(kind, **fields), host=self.host)
        return answers[0] if answers else None

    def begin(self):
        self.turn += 1
        self.send(wire.TurnStart)
        return self

    def prompt(self, kind="person"):
        self.begin().send(wire.Message, kind=kind)
        return self

    def end(self, reason="completed"):
        self.send(wire.TurnEnd, reason=reason)
        return self

    def step(self, ms=0, model="deepseek-v4-flash", **done):
        answer = self.send(wire.Step, model=model)
        if answer.command != "stop":
            self.rig.now += ms
            self.send(wire.ModelDone, model=model, ms=ms, **done)
        return answer

    def question(self, use, **fields):
        tool, arguments = use
        known = self.rig.settings.tools_for(TRAITS["dsh"]).get(tool)
        travels = known.text_fields() if known else ()
        compared = {key: value for key, value in arguments.items() if key != "description"}
        return self.event(
            wire.ToolCall,
            call=f"call_{self.rig.ids}",
            tool=tool,
            digest=digest(tool + json.dumps(compared, sort_keys=True)) >> 8,
            text={key: value for key, value in arguments.items() if key in travels},
            sizes={key: len(value.encode()) if isinstance(value, str) else None for key, value in arguments.items()},
            **{"cwd": self.cwd, "can_background": True} | fields,
        )

    def ask(self, use, **fields):
        """Asks about a call and leaves it open."""
        question = self.question(use, **fields)
        answer = (self.rig.send(question, host=self.host) or [Answer("allow", "", [])])[0]
        answer.call = question.call
        return answer

    def finish(self, answer, outcome="ok", output=None, ms=0, **fields):
        """Without `output`, each result is new."""
        started, self.rig.now = self.rig.now % 10**11, self.rig.now + ms
        outcome = "denied" if answer.denied else outcome
        result = digest(answer.call if output is None else output) >> 8
        self.send(
            wire.ToolDone, call=answer.call, outcome=outcome, digest=result, **{"started": started, "ms": ms} | fields
        )
        return answer

    def call(self, use, *result, nested=False, **fields):
        return self.finish(self.ask(use, nested=nested), *result, **fields)

    def cut_off(self, text="", status="applied", **fields):
        """Ends the turn on a reply that was cut off, and starts the next one if a followup is sent."""
        answer = self.send(wire.CutOff, digest=digest(text) >> 8 if text else 0, **fields)
        if answer.command == "followup":
            self.rig.now += answer.delay_ms
            self.send(wire.Applied, command="followup", decisions=[], status=status)
        self.end("max-tokens")
        if answer.command == "followup" and status == "applied":
            self.begin()
        return answer
