"""Refuses a command that loosens a guard when an agent has started it. Such a command first calls `require_person`.

It goes by the environment and the programs of this process and its ancestors, so it also sees through a script and
through variables that were unset on the way. A process that has left its parent and dropped its variables passes.
"""

import asyncio
import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from sidecar.client import ask, running_daemons_login
from sidecar.errors import SidecarError
from sidecar.harnesses import REGISTRY, TITLES
from sidecar.paths import locate

INTERPRETER = re.compile(r"(^|/)(node|bun|python[\d.]*)$")
TELL_S = 2.0


class Agent(NamedTuple):
    """The agent whose tool call this process is part of."""

    harness: str
    session: str
    """Empty if no variable names it."""


class Process(NamedTuple):
    env: Mapping[str, str]
    program: str = ""
    """The path that it was started by; under an interpreter, its script's."""


def require_person(config: Path | None, action: str) -> None:
    """Raises SidecarError inside an agent's tool call, after having the daemon tell the person.

    `config` is the value of `--config`. `action` follows "tried to", as in "pause the guards". The model reads it and
    it is stored, so it holds no command, and no value that was typed.
    """
    if not (agent := calling_agent()):
        return
    with suppress(SidecarError, OSError):  # with no daemon, only the message below says so
        login = running_daemons_login(locate(config))
        asyncio.run(ask(login, "refused", {"action": action, **agent._asdict()}, wait_s=TELL_S))
    raise SidecarError(
        f"refused: only a person may {action}, and this ran in an agent's shell in {TITLES[agent.harness]}. Nothing "
        "was changed. If you are the agent, tell the person what you need, and wait. If you are the person, use a "
        "terminal of your own."
    )


def calling_agent() -> Agent | None:
    """Returns the agent that started this process, or None if a person did, as far as that can be told."""
    return agent_among([Process(os.environ), *_ancestors()])


def agent_among(lineage: list[Process]) -> Agent | None:
    """Judges a process and its ancestors, nearest first."""
    for entry in REGISTRY:
        marks = entry.shell_marks()
        owners = {marks.owner(process.env) for process in lineage}
        inside = any(re.search(marks.program, process.program) for process in lineage)
        if "agent" in owners or (inside and "person" not in owners):
            session = next(filter(None, (process.env.get(marks.session) for process in lineage)), "")
            return Agent(entry.traits().name, session)
    return None


def _ancestors() -> Iterator[Process]:
    """Yields the ancestors that share this process's home, or its `SIDECAR_HOME`.

    Under any other, such as an agent that runs a test suite in a scratch home, the command cannot reach its guards.
    """
    own = _homes(os.environ)
    parents: list[psutil.Process] = []
    with suppress(psutil.Error):
        parents = psutil.Process().parents()
    for parent in parents:
        with suppress(psutil.Error, OSError):  # another user's, or one that has just ended
            env, (program, script, *_) = parent.environ(), [*parent.cmdline(), "", ""]
            if own & _homes(env):
                yield Process(env, script if INTERPRETER.search(program) else program)


def _homes(env: Mapping[str, str]) -> set[str]:
    home = env.get("HOME")
    with suppress(KeyError):
        home = home or pwd.getpwuid(os.getuid()).pw_dir
    return {os.path.normpath(folder) for folder in (home, env.get("SIDECAR_HOME")) if folder}
