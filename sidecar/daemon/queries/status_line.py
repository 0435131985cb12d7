"""Answers the query `statusline` with one line about a prompt: its cost, its changed files and any wait."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from pathlib import PurePath

from msgspec import Struct

from policies import spend
from policies.units import counted, dollars, to_usd
from sidecar.daemon.queries.present import budget_shares, caps_of, describe_prompt, reached_caps
from sidecar.daemon.runtime import Runtime
from sidecar.daemon.timers import running_sessions
from sidecar.days import now_ms
from sidecar.engine.sessions import Session
from sidecar.engine.windows import HostState
from sidecar.protocol import wire
from sidecar.reports.windows import brief, windows_now
from sidecar.store.keys import ENGINE

WAITS = {"held": "held", "approval": "waiting for you", "resuming": "waiting to resume"}
UNITS = {"files": "files", "mutations": "changes", "bytes": "bytes"}


class LineArgs(Struct):
    session: wire.Name = ""
    """Its latest prompt is meant. Without it, the asker's running prompts are."""
    folder: wire.Directory = ""
    """Only the prompts of the project around it are meant, if it has any."""


class StatusLine(Struct, rename="camel"):
    line: str = ""
    """Empty if there is no such prompt. It holds no text of a user's or a model's."""
    details: list[str] = []
    running: bool = False
    cost_usd: Decimal = Decimal(0)
    files: int = 0


async def statusline(runtime: Runtime, host: str, args: LineArgs) -> StatusLine:
    now = now_ms()
    async with runtime.lock:
        running = [session for session in await running_sessions(runtime) if session.host == host]
        idle = None
        if args.session:
            running = [session for session in running if args.session in (session.id, session.state.root)]
            idle = None if running else await runtime.engine.session(host, args.session)
        else:
            running = [session for session in running if _is_in(args.folder, session)] or running
        prompts = defaultdict(list)
        for session in [idle] if idle and idle.state.prompt else running:
            prompts[session.row("prompt").key].append(session)
            for scope in ("host", *(cap.scope for cap in spend.CAPS)):
                session.row(scope)
        await runtime.store.load()
        line = _line_of(runtime, [*prompts.values()], now) if prompts else StatusLine()
        if idle:
            idle.release()
    return line


def _is_in(folder: str, session: Session) -> bool:
    return any(top and PurePath(folder).is_relative_to(top) for top in (session.state.project, session.state.workspace))


def _line_of(runtime: Runtime, prompts: list[list[Session]], now: int) -> StatusLine:
    described, first = [describe_prompt(members, now) for members in prompts], prompts[0][0]
    cost = sum((each.cost_usd for each in described), Decimal(0))
    files = sum(each.changed_files for each in described)
    waits = Counter(WAITS[each.state] for each in described if each.state in WAITS)
    parts = [f"about {dollars(cost)}", f"{counted(files, 'file')} changed"]
    if len(prompts) > 1:
        parts = [counted(len(prompts), "prompt"), *parts, *(f"{count} {wait}" for wait, count in waits.items())]
    elif "held" in waits and (caps := reached_caps(first, now)):
        parts.append(f"held at {' and '.join(cap.cap for cap in caps)}")
    elif "held" in waits and described[0].at_quota:
        parts.append("held at the quota")
    else:
        parts += waits
    if first.pause or first.profile.rules.settings.mode == "observe":
        parts.append("paused" if first.pause else "only observing")
    windows = windows_now(first.host, first.row("host").get(ENGINE, HostState), runtime.settings, now)
    if len({each.harness for each in described}) == 1:
        own = [each for each in windows if each.harness == described[0].harness]
        parts.append(brief(own, runtime.engine.around.days.zone))
    line = " · ".join(filter(None, parts))
    return StatusLine(line, list(_details(prompts[0], now)), first.state.running, cost, files)


def _details(members: list[Session], now: int) -> Iterator[str]:
    if shares := budget_shares(members):
        yield "Budget: " + ", ".join(f"{each.used:,} of {each.limit:,} {UNITS[name]}" for name, each in shares.items())
    ctx = members[0].context()
    granted = {cap.key: cap.granted(ctx) for cap in spend.CAPS}
    for cap in caps_of(members[0], now):
        more = f", with {dollars(to_usd(granted[cap.cap]))} more granted" if granted[cap.cap] else ""
        yield f"{cap.cap}: {dollars(cap.spent_usd)} of {dollars(cap.limit_usd)}{more}"
