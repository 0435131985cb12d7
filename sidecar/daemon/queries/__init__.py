"""Answers the queries that the GUI, the model's tool and the command line send to a running daemon."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from sidecar.daemon.queries import (
    control,
    in_force,
    jobs,
    loosening,
    night,
    present,
    status_line,
    steering,
    turn_cost,
    turns,
)
from sidecar.daemon.runtime import Runtime
from sidecar.errors import SidecarError
from sidecar.logs import log
from sidecar.protocol import wire
from sidecar.store import StoreError

Handler = Callable[[Runtime, str, Any], Awaitable[Any]]
"""Takes the asker's host, which is its broker login, and its arguments."""

QUERIES: dict[str, tuple[type[msgspec.Struct], Handler]] = {
    "ping": (control.Nothing, control.ping),
    "pause": (control.PauseArgs, steering.pause),
    "resume": (steering.ResumeArgs, steering.resume),
    "sessions": (control.Nothing, present.sessions),
    "statusline": (status_line.LineArgs, status_line.statusline),
    "stop": (steering.StopArgs, steering.stop),
    "allow": (steering.AllowArgs, steering.allow),
    "refused": (loosening.RefusedArgs, loosening.refused),
    "accept_settings": (control.Nothing, loosening.accept_settings),
    "night": (night.NightArgs, night.night),
    "forget": (control.ForgetArgs, control.forget),
    "advise": (control.AdviseArgs, control.advise),
    "job_start": (jobs.JobArgs, jobs.job_start),
    "job_end": (jobs.JobEndArgs, jobs.job_end),
    "job": (jobs.JobArgs, jobs.job_summary),
    "config": (in_force.ConfigArgs, in_force.config),
    "card": (turns.CardArgs, turns.card),
    "ledger": (turns.LedgerArgs, turns.ledger),
    "in_force": (in_force.InForceArgs, in_force.in_force),
    "turn_cost": (turn_cost.TurnCostArgs, turn_cost.turn_cost),
    "books": (turns.ReportArgs, turns.read_for_report),
}


async def answer(runtime: Runtime, host: str, query: wire.Query) -> wire.Answer:
    answered = await _answer(runtime, host, query)
    with suppress(StoreError):
        await runtime.store.confirm()  # it never returns in a daemon that another has replaced
    return answered


async def _answer(runtime: Runtime, host: str, query: wire.Query) -> wire.Answer:
    if query.query not in QUERIES:
        return wire.Answer(query.id, error="this daemon does not know that query; it may be older than the bridge")
    kind, handler = QUERIES[query.query]
    try:
        return wire.Answer(query.id, await handler(runtime, host, msgspec.convert(query.args, kind)))
    except StoreError as error:
        return wire.Answer(query.id, error=error.cause)
    except (SidecarError, msgspec.ValidationError) as error:
        return wire.Answer(query.id, error=str(error))
    except Exception:
        log.exception("query_failed", query=query.query)
        return wire.Answer(query.id, error="the daemon failed on this query; its log has the cause")
