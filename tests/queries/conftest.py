import asyncio
import json
from itertools import count

import pytest

from policies.record import TurnRecord
from sidecar.daemon import queries
from sidecar.daemon.runtime import Runtime
from sidecar.encoding import encode_json
from sidecar.engine.core import Engine
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.paths import Paths
from sidecar.protocol import wire
from sidecar.settings import load, parse
from sidecar.store import Store
from sidecar.store.decisions import Decision

OPERATOR = "sidecar"


class HookFolder:
    """A real store, and the daemon's queries on it, with no bus in between."""

    def __init__(self, paths, store):
        self.paths, self.store, self._ids = paths, store, count(1)

    def configure(self, toml):
        self.paths.settings.write_text(toml)

    def turn(self, turn, at=0, session="s", host=OPERATOR, **fields):
        self.store.turns.save(host, TurnRecord(at=at, session=session, turn=turn, **fields))

    def decision(self, text, command="deny", host=OPERATOR, turn=1, status="applied"):
        where = (0, host, "s", turn, "/p", "call", "write")
        self.store.decisions.save([Decision(*where, "budget", command, text, {}, b"{}", status, next(self._ids))])

    def ask(self, query, host=OPERATOR, **args):
        async def run():
            with Engine(self.store, load(self.paths), TRAITS) as engine:
                runtime = Runtime(self.paths, engine)
                await runtime.start()
                return await queries.answer(runtime, host, wire.Query(1, query, args))

        answer = json.loads(encode_json(asyncio.run(run())))
        if "error" in answer:
            raise SidecarError(answer["error"])
        return answer["result"]


@pytest.fixture
def desk(tmp_path, database):
    paths = Paths(tmp_path / "sidecar.toml", tmp_path)
    with Store.open_for(parse(database.toml() if database else ""), paths, write=True) as store:
        yield HookFolder(paths, store)
