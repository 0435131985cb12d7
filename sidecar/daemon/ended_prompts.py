"""Keeps the long prompts that may have finished in the global row of state, so that a restart loses no alert."""

import asyncio

from msgspec import Struct

from policies import watch
from sidecar.engine.core import Engine, Judgement
from sidecar.engine.state import SessionState
from sidecar.store.keys import ENGINE, GLOBAL, state_key

TOPIC = "finished"
OWNER = "#ended"
"""Their owner within the row. No policy can have this name."""
MAX_WAITING = 1024


class Ended(Struct, frozen=True, array_like=True):
    """A prompt, and when one of its turns was completed."""

    host: str
    root: str
    prompt: int
    at: int


class _Waiting(Struct, frozen=True):
    prompts: tuple[Ended, ...] = ()


class EndedPrompts:
    """Call its methods with the runtime's lock held. The next commit stores what they change."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._store = engine, engine.store
        self.added = asyncio.Event()

    async def all(self) -> tuple[Ended, ...]:
        return (await self._store.row(GLOBAL)).get(OWNER, _Waiting).prompts

    async def add_from(self, judgement: Judgement) -> None:
        settings = self._engine.settings
        if not judgement.changes.records or TOPIC not in settings.alert_topics():
            return
        for _, turn in judgement.changes.records:
            if turn.reason != "completed" or turn.job:
                continue
            state = (await self._store.row(state_key("session", turn.host, turn.root))).get(ENGINE, SessionState)
            if state.prompt_at and turn.at - state.prompt_at >= settings.table(watch.POLICY).finished_after_ms:
                await self._put((*await self.all(), Ended(turn.host, turn.root, turn.prompt, turn.at)))
                self.added.set()

    async def remove(self, ended: Ended) -> None:
        await self._put(tuple(each for each in await self.all() if each != ended))

    async def _put(self, prompts: tuple[Ended, ...]) -> None:
        self._store.cache.put(await self._store.row(GLOBAL), OWNER, _Waiting(prompts[:MAX_WAITING]))
