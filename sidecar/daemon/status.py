"""Keeps the status that the daemon publishes: who it is, whether it guards, and the settings that bridges need."""

import asyncio
import secrets
from importlib.metadata import version

from msgspec.structs import asdict, replace

from sidecar.daemon import sd_notify
from sidecar.days import iso, now_ms
from sidecar.engine.core import Engine
from sidecar.harnesses import TRAITS
from sidecar.logs import log
from sidecar.protocol import frames, wire
from sidecar.protocol.status import describe
from sidecar.settings.bridge import bridge_settings
from sidecar.store.keys import ENGINE, GLOBAL
from sidecar.store.pause import Pause


class StatusKeeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pause = Pause()
        self._basis: object = None
        """What the status was last worked out from."""
        self.current = wire.Status(
            up=True,
            daemon=secrets.token_hex(8),
            since=now_ms(),
            version=version("dsh-sidecar"),
            window=frames.WINDOW,
            revision=wire.REVISION,
        )
        self.changed = asyncio.Event()

    async def start(self) -> None:
        self._pause = (await self._engine.store.row(GLOBAL)).get(ENGINE, Pause)
        self.review()

    async def set_pause(self, pause: Pause) -> None:
        """Stores the pause for everyone and puts it in force. Call it with the runtime's lock held."""
        store = self._engine.store
        store.cache.put(await store.row(GLOBAL), ENGINE, pause)
        await store.write(lambda: None)
        self._pause = pause
        self.review()

    def review(self) -> None:
        """Recomputes the status. Call it after anything that may change it, the passing of time included."""
        engine, until = self._engine, self._pause.until
        paused = self._pause.holds(now_ms())
        pause, was = self._pause if paused else None, engine.around.pause
        if pause != was:
            engine.around.pause = pause
            if paused:
                log.warning("paused", until=until and iso(until), keep_caps=self._pause.keep_caps)
            else:
                log.info("resumed")
        basis = (engine.settings, pause, engine.suspended())
        if basis == self._basis:
            return
        self._basis = basis
        first, *others = TRAITS.values()
        lifted, usual = (asdict(bridge_settings(engine.settings, first, paused=p)) for p in (paused, False))
        status = replace(
            self.current,
            mode=engine.settings.mode,
            paused=paused,
            paused_until=until if paused else None,
            keep_caps=paused and self._pause.keep_caps,
            suspended=list(engine.suspended()),
            harnesses={traits.name: bridge_settings(engine.settings, traits, paused=paused) for traits in others},
            unpaused={name: value for name, value in usual.items() if value != lifted[name]},
            settings=bridge_settings(engine.settings, first, paused=paused),
        )
        if status != self.current:
            self.current = status
            self.changed.set()
            if status.role != "standby":
                sd_notify.notify(f"STATUS={describe(status)}")
