"""Resolves and caches a session's settings, tools and listening policies from its host, harness and project."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple, get_args

import msgspec

from policies import events
from policies.contract import Topic, hears
from policies.events import Kind, Origin
from policies.policy import Scope
from policies.tools import Tool
from policies.traits import Traits
from sidecar.engine.worker import BoundPolicy, Worker
from sidecar.settings import Settings
from sidecar.settings.bridge import bridge_settings

CACHED = 4096
TOPICS: list[Topic] = [*events.Event.__subclasses__(), *product((events.ToolCall, events.ToolDone), get_args(Kind))]

Listeners = dict[Topic, list[tuple[Scope, list[BoundPolicy]]]]


class Rules(NamedTuple):
    """What all the sessions of one harness share, under one set of resolved settings."""

    settings: Settings
    tools: dict[str, Tool]
    exempt: frozenset[str]
    listeners: Listeners
    for_bridge: dict[str, Any]
    """Those of the bridge's settings that differ from the ones in the status."""


class Profile(NamedTuple):
    origin: Origin
    rules: Rules
    traits: Traits


class Profiles:
    """Caches the profiles of one configuration."""

    def __init__(self, settings: Settings, harnesses: Mapping[str, Traits], workers: Sequence[Worker]) -> None:
        """Prepares the cache. The first of `harnesses` is assumed for a bridge that names none."""
        self._settings, self._harnesses, self._workers = settings, harnesses, workers
        self._rules: dict[tuple[int, str, bool, bool], Rules] = {}
        self.of = lru_cache(CACHED)(self._resolve)
        self.of("", "", None, "", None)  # a plugin that fails on these settings fails here, before they are in force

    def _resolve(
        self, host: str, harness: str, abilities: frozenset[str] | None, project: str, job: str | None
    ) -> Profile:
        """Builds one profile. `job` holds a job's settings as JSON, and is None outside a job."""
        traits = self._harnesses.get(harness or next(iter(self._harnesses))) or Traits(harness)
        settings = self._settings.resolve(host, traits, project, msgspec.json.decode(job) if job else None)
        abilities = traits.abilities if abilities is None else abilities
        in_job, asks_steps = job is not None, "step" in abilities
        key = (id(settings), traits.name, in_job, asks_steps)  # the rules keep the settings, and so their id, alive
        if key not in self._rules:
            if len(self._rules) >= CACHED:
                self._rules.clear()
            self._rules[key] = self._rules_for(settings, traits, in_job=in_job, asks_steps=asks_steps)
        origin = Origin(
            host=host,
            harness=traits.name,
            abilities=abilities,
            phrases=traits.phrases,
            remote=host != settings.broker.username,
            overridden=settings.overridden,
        )
        return Profile(origin, self._rules[key], traits)

    def _rules_for(self, settings: Settings, traits: Traits, *, in_job: bool, asks_steps: bool) -> Rules:
        # A built-in policy that is switched off still counts, so that its state is true when it comes back.
        policies = [BoundPolicy(w, settings) for w in self._workers if w.built_in or settings.table(w.policy).enabled]
        listeners: Listeners = {}
        for topic in TOPICS:
            by_scope: dict[Scope, list[BoundPolicy]] = {}
            for bound in policies:
                if hears(bound.worker.policy, bound.events, topic, asks_steps=asks_steps) and (
                    in_job or bound.scope != "job"
                ):
                    by_scope.setdefault(bound.scope, []).append(bound)
            listeners[topic] = list(by_scope.items())
        shared, own = (msgspec.structs.asdict(bridge_settings(s, traits)) for s in (self._settings, settings))
        differing = {name: value for name, value in own.items() if value != shared[name]}
        return Rules(settings, settings.tools_for(traits), settings.exempt_for(traits), listeners, differing)
