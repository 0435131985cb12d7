"""Builds the keys of state rows. A host is a broker login with no `/`, so one host cannot name another's state."""

from typing import NamedTuple

from policies.policy import Scope
from sidecar.store.long_names import indexed

GLOBAL = "global"
ENGINE = ""
"""Within a row, the owner of the engine's own value. No policy can have this name."""


class StateKey(NamedTuple):
    key: str
    host: str
    name: str
    """A project's is as `indexed` gives it."""


def state_key(scope: Scope, host: str, name: str) -> str:
    return GLOBAL if scope == "global" else f"{scope}/{host}/{indexed(name) if scope == 'project' else name}"


def prompt_key(host: str, root: str, prompt: int) -> str:
    return state_key("prompt", host, f"{root}/{prompt}")


def bridge_key(bridge: str) -> str:
    return f"bridge/{bridge}"


def split_key(key: str) -> StateKey:
    _, host, name = key.split("/", 2)
    return StateKey(key, host, name)
