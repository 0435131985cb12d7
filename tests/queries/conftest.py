import asyncio
import json
from contextlib import closing

import pytest

from policies.record import TurnRecord
from sidecar.daemon import queries
from sidecar.daemon.service import Service
from sidecar.encoding import encode_json
from sidecar.engine.core import Engine
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.protocol import wire
from sidecar.settings import load
from sidecar.store.database import open_store
from sidecar.store.ledger import Decision, save_decision, save_turn

OPERATOR = "sidecar"


class Desk:
    """A real store, and the daemon's queries on it, with no bus in between."""

    def __init__(self, paths, db):
        self.paths, self.db = paths, db

    def configure(self, toml):
        self.paths.settings.write_text(toml)

    def turn(self, turn, at=0, session="s", host=OPERATOR, **fields):
        save_turn(self.db, host, TurnRecord(at=at, session=session, turn=turn, **fields))

    def decision(self, text, command="deny", host=OPERATOR):
        where = (0, host, "s", 1, "/p", "call", "write")
        save_decision(self.db, Decision(*where, "budget", command, text, {}, b"{}", "applied"))

    def ask(self, query, host=OPERATOR, **args):
        async def run():
            with Engine(self.db, load(self.paths)) as engine:
                return await queries.answer(Service(self.paths, engine), host, wire.Query(1, query, args))

        answer = json.loads(encode_json(asyncio.run(run())))
        if "error" in answer:
            raise SidecarError(answer["error"])
        return answer["result"]


@pytest.fixture
def desk(tmp_path):
    paths = Paths(tmp_path / "sidecar.toml", tmp_path)
    with closing(open_store(paths.store)) as db:
        yield Desk(paths, db)
