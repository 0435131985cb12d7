"""Prints the daemon's state, the caps and the running prompts, for `sidecar status`."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

from rich.table import Table

from policies.units import counted, dollars, span
from sidecar.client import Health
from sidecar.days import iso, now_ms
from sidecar.protocol.live import Present, RunningPrompt
from sidecar.protocol.status import describe
from sidecar.reports import windows
from sidecar.reports.night import describe_night
from sidecar.reports.words import host_name, project_name, say, short
from sidecar.terminal import console, plain

NEXT_STEPS = {
    "held": "A held step goes on after `sidecar allow --usd X`, or when its cap is raised or renewed.",
    "held at quota": "A step that is held at the quota goes on at the reset, or after `sidecar allow SESSION`.",
    "approval": "A session in approval waits for your answer, where it runs.",
}


def daemon_line(health: Health, present: Present) -> dict[str, object]:
    status = health.status
    return {
        "type": "daemon",
        "version": status.version,
        "since": iso(status.since),
        "role": status.role or "active",
        "mode": status.mode,
        "paused": status.paused,
        "pausedUntil": status.paused_until and iso(status.paused_until),
        "keepCaps": status.keep_caps,
        "faults": _faults(health),
        "omittedSessions": present.omitted,
    }


def json_lines(health: Health, present: Present) -> Iterator[object]:
    yield daemon_line(health, present)
    yield from filter(None, [present.night])
    yield from present.caps
    yield from present.windows
    yield from present.prompts


def print_status(health: Health, present: Present, daemons: str) -> None:
    role = f", {health.status.role}" if health.status.role else ""
    say(f"The daemon (version {health.status.version}{role}) is {describe(health.status)}.")
    if daemons:
        say(daemons)
    for fault in _faults(health):
        say(f"Fault: {fault}")
    if present.night:
        say(describe_night(present.night, ZoneInfo(present.timezone), now_ms()))
    if present.caps:
        rows = [
            (
                c.cap,
                short(host_name(c.spender)) or "everyone",
                "~" * c.estimated + dollars(c.spent_usd),
                dollars(c.limit_usd),
                f"{c.spent_usd / c.limit_usd:.0%}",
            )
            for c in present.caps
        ]
        _print_table(("Cap", "For"), ("Est. spent", "Limit", "Used"), rows)
    if present.windows:
        _print_table(windows.NAMES, windows.FIGURES, windows.rows(present.windows, ZoneInfo(present.timezone)))
        for note in windows.notes(present.windows):
            say(note)
    if any(cap.estimated for cap in present.caps) or any(prompt.estimated for prompt in present.prompts):
        say("A figure marked ~ rests in part on estimated tokens or prices.")
    if not present.prompts:
        print("\nNothing is running.")
        return
    several = len({(prompt.host, prompt.harness) for prompt in present.prompts}) > 1
    rows_of_prompts = [_row(prompt, several=several) for prompt in present.prompts]
    _print_table(("Session", "Project", "State"), ("Age", "Est. cost", "Files", "Mutations"), rows_of_prompts)
    if present.omitted:
        say(f"And {present.omitted:,} more.")
    for state in {_state(prompt) for prompt in present.prompts} & NEXT_STEPS.keys():
        say(NEXT_STEPS[state])


def _faults(health: Health) -> list[str]:
    refused = health.settings_error and f"it runs on its last good settings: {health.settings_error}"
    return [*filter(None, (health.store_fault, refused)), *(trouble.detail for trouble in health.troubles)]


def _state(prompt: RunningPrompt) -> str:
    return "held at quota" if prompt.state == "held" and prompt.at_quota else prompt.state


def _row(prompt: RunningPrompt, *, several: bool) -> tuple[str, ...]:
    remarks = (
        prompt.stopping and "stopping",
        prompt.paused and "paused",
        prompt.subagents and counted(prompt.subagents, "subagent"),
    )
    shares = (prompt.budget.get(measure) for measure in ("files", "mutations"))
    return (
        short(prompt.session),
        project_name(prompt.project) + (f" ({host_name(prompt.host)}, {prompt.harness})" if several else ""),
        ", ".join(str(part) for part in (_state(prompt), *remarks) if part),
        span(prompt.age_ms),
        "~" * prompt.estimated + dollars(prompt.cost_usd),
        *(f"{share.used}/{share.limit}" if share else "-" for share in shares),
    )


def _print_table(names: tuple[str, ...], figures: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> None:
    table = Table(box=None, padding=(0, 0, 0, 2), pad_edge=False)
    for column in (*names, *figures):
        table.add_column(column, justify="left" if column in names else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    print()
    console().print(table)
