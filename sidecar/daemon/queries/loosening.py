"""Answers `refused`, by which a command reports an agent that tried to loosen a guard, and `accept_settings`."""

import asyncio
from typing import Any

from msgspec import Struct

from sidecar.daemon.queries.control import Nothing, is_operator
from sidecar.daemon.refusals import tell_of_command
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import running_sessions
from sidecar.errors import SidecarError
from sidecar.logs import log
from sidecar.protocol import wire
from sidecar.settings import edits


class RefusedArgs(Struct):
    action: wire.Name
    harness: wire.Name = ""
    session: wire.Name = ""


async def refused(runtime: Runtime, host: str, args: RefusedArgs) -> None:
    """Tells the person in the named session or, failing that, in the harness's latest one that is in a tool call."""
    log.warning("agent_refused", action=args.action, host=host, harness=args.harness, session=args.session)
    async with runtime.lock:
        sessions = [each for each in await running_sessions(runtime) if each.host == host and each.state.calls]
        sessions = [each for each in sessions if each.profile.origin.harness == args.harness]
        session = max(sessions, key=lambda each: each.state.at, default=None)
        if args.session and (named := await runtime.engine.session(host, args.session)).state.turn:
            session = named
        if session:
            await tell_of_command(runtime, session, args.action)


async def accept_settings(runtime: Runtime, host: str, args: Nothing) -> dict[str, Any]:
    """Accepts the held edits of the settings, and returns those that the command has not accepted in this folder."""
    if not is_operator(runtime, host):
        raise SidecarError("only the daemon's own login can accept an edit of its settings")
    accepted = await asyncio.to_thread(edits.accept, runtime.paths)
    runtime.reload_due = True
    return accepted
