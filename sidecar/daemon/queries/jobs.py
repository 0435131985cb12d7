"""Answers the queries of `sidecar exec`: `job_start` sets a job up, `job` sums it up, and `job_end` notes its end."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from policies import job
from policies.units import to_usd
from sidecar.daemon.finished import tell_of_job
from sidecar.daemon.queries.control import is_operator
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import running_sessions
from sidecar.days import now_ms
from sidecar.engine.state import JobState
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.protocol import wire
from sidecar.protocol.checks import JobEnding
from sidecar.protocol.live import JobSummary
from sidecar.store.keys import ENGINE, state_key


class JobArgs(Struct):
    job: wire.Name
    settings: dict[str, Any] = {}
    """By dotted key."""


class JobEndArgs(Struct):
    job: wire.Name
    ending: JobEnding


async def job_start(runtime: Runtime, host: str, args: JobArgs) -> wire.Status:
    settings = runtime.settings.resolve(host, next(iter(TRAITS.values())), "")
    settings.check_job(args.settings, operator=is_operator(runtime, host))
    store = runtime.store
    async with runtime.lock:
        row = await store.row(state_key("job", host, args.job))
        if ENGINE in row.values and row.get(ENGINE, JobState).settings != args.settings:
            raise SidecarError("a job's settings cannot be changed once it has started")
        store.cache.put(row, ENGINE, JobState(args.settings, started_at=now_ms()))
        await store.write(lambda: None)
    return runtime.status.current


async def job_end(runtime: Runtime, host: str, args: JobEndArgs) -> None:
    store = runtime.store
    async with runtime.lock:
        row = await store.row(state_key("job", host, args.job))
        before = row.get(ENGINE, JobState)
        store.cache.put(row, ENGINE, ended := replace(before, ending=args.ending, ended_at=now_ms()))
        await store.write(lambda: None)
        store.cache.evictable.add(row.key)
    if not before.ending:
        await tell_of_job(runtime, host, args.job, ended)


async def job_summary(runtime: Runtime, host: str, args: JobArgs) -> JobSummary:
    async with runtime.lock:
        row = await runtime.store.row(state_key("job", host, args.job))
        runtime.store.cache.evictable.add(row.key)
        fields = msgspec.structs.asdict(row.get(job.POLICY.name, job.State))
        running = sum((s.host, s.state.job) == (host, args.job) for s in await running_sessions(runtime))
        # A team's daemon outlives the job, and its alerts are everyone's.
        alerts = await runtime.store.run(runtime.store.alerts.count) if is_operator(runtime, host) else 0
    return JobSummary(alerts_waiting=alerts, cost_usd=to_usd(fields.pop("cost")), running=running, **fields)
