"""Words a summary: for a terminal, as JSON Lines, and as the alert at a night's end."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from policies.units import counted, dollars, span
from policies.windows import percent
from sidecar.days import from_iso, local, moment
from sidecar.harnesses import TITLES
from sidecar.protocol.recap import Need, PromptDone, Recap, Total
from sidecar.reports.night import day_and_time, used
from sidecar.reports.words import host_name, project_name, say, short
from sidecar.terminal import plain

IN_AN_ALERT = 3
"""Needs, and prompts."""
BRIEF_WAIT_MS = 10_000
"""Less waiting than this is the harness's own work, and is not mentioned."""


def json_lines(recap: Recap) -> Iterator[object]:
    yield from filter(None, [recap.night])
    yield from recap.needs
    yield from recap.prompts
    yield recap.total


def heading(recap: Recap) -> str:
    zone, total = ZoneInfo(recap.timezone), recap.total
    if not recap.night:
        return f"Since {moment(from_iso(total.since), zone)}"
    since, until = f"{local(from_iso(total.since), zone):%a %d %b %H:%M}", day_and_time(recap.night.until, zone)
    if recap.night.running:
        return f"The night so far, since {since} (it ends {until})"
    return f"The night, {since} to {until}"


def tally(recap: Recap) -> str:
    """Words the counts, as `3 of 5 prompts finished, 1 still running`."""
    total = recap.total
    if not total.prompts:
        return "no agent worked"
    running = f", {total.running} still running" if total.running else ""
    return f"{total.finished} of {counted(total.prompts, 'prompt')} finished{running}"


def cost(of: PromptDone | Total) -> str:
    doubts = (
        of.unpriced and "plus a model with no price",
        of.estimated and "in part estimated",
        of.incomplete and "may be short",
    )
    noted = ", ".join(str(doubt) for doubt in doubts if doubt)
    return f"about {dollars(of.cost_usd)}{noted and f' ({noted})'}"


def figures(of: PromptDone | Total) -> str:
    """Words the time, cost, share of the week and changed files."""
    parts = (
        f"worked {span(of.worked_ms)}",
        of.waited_ms >= BRIEF_WAIT_MS and f"waited {span(of.waited_ms)}",
        f"cost {cost(of)}",
        of.week_percent is not None and f"{percent(of.week_percent)} of the week",
        of.changed_files is not None and f"{counted(of.changed_files, 'file')} changed",
    )
    return ", ".join(str(part) for part in parts if part)


def helped(prompt: PromptDone) -> str:
    """Words what the sidecar did for a prompt, or returns an empty text."""
    parts = (
        prompt.continuations and f"continued {counted(prompt.continuations, 'time')}",
        prompt.resumes and f"resumed {counted(prompt.resumes, 'time')}",
        prompt.denials and f"{counted(prompt.denials, 'call')} denied",
    )
    return ", ".join(str(part) for part in parts if part)


def whose(of: Need | PromptDone, *, with_host: bool = False) -> str:
    """Names a prompt, as `PROJECT (HARNESS, SESSION)`."""
    where = (TITLES.get(of.harness, of.harness), with_host and host_name(of.host), short(of.session))
    return f"{project_name(of.project) or 'no project'} ({', '.join(str(part) for part in where if part)})"


def total_notes(recap: Recap) -> Iterator[str]:
    """Yields the sentences that go under the total."""
    if omitted := recap.total.prompts - len(recap.prompts):
        yield f"The total includes {counted(omitted, 'earlier prompt')}, which `sidecar turns` lists."
    night = recap.night
    if night and dollars(night.spent_usd) != dollars(recap.total.cost_usd):
        yield f"The night itself used {used(night)}. A turn that ran across its start or end is listed whole."
    elif night and (night.limit_usd or night.limit_week_percent):
        yield f"The night used {used(night)}."


def print_recap(recap: Recap) -> None:
    zone, several = ZoneInfo(recap.timezone), len({prompt.host for prompt in recap.prompts}) > 1
    say(f"{heading(recap)}: {tally(recap)}.")
    if not recap.prompts:
        return
    print(f"\nNeeds you ({len(recap.needs)})" if recap.needs else "\nNothing needs you.")
    for number, need in enumerate(recap.needs, 1):
        say(f"{number}. {whose(need, with_host=several)}", 2, hanging=3)
        say(f"{need.text} {need.advice}", 5)
        for command in need.commands:
            print(f"       {plain(command)}")  # not wrapped, so that it can be copied
    print("\nPrompts")
    for prompt in recap.prompts:
        began = day_and_time(prompt.started_at, zone)
        say(f"{began}  {whose(prompt, with_host=several)}: {prompt.outcome}", 2, hanging=11)
        say("; ".join(filter(None, (figures(prompt), helped(prompt)))), 13)
    print()
    say(f"Total: {figures(recap.total)}.", hanging=2)
    for note in total_notes(recap):
        say(note)


def night_alert(recap: Recap) -> tuple[str, str, str]:
    """Returns the title, the text and the further lines of the alert at a night's end."""
    total, needs, night = recap.total, recap.needs, recap.night
    needed = f"{counted(len(needs), 'thing')} need{'s' * (len(needs) == 1)} you" if needs else "nothing needs you"
    title = f"Night over: {needed}, {dollars(night.spent_usd if night else total.cost_usd)}"
    counts = tally(recap)
    text = f"{counts[0].upper()}{counts[1:]}. The night used {used(night) if night else cost(total)}."
    if total.unpriced or total.incomplete:
        text += " That may be short."
    lines = [f"{project_name(n.project)}: {n.text} {n.advice} `{'`, then `'.join(n.commands)}`" for n in needs]
    troubled = {(need.host, need.session) for need in needs}
    lines += [
        f"{project_name(prompt.project)}: {prompt.outcome}, {figures(prompt)}."
        for prompt in recap.prompts
        if (prompt.host, prompt.session) not in troubled
    ]
    more = f"And {len(lines) - IN_AN_ALERT} more. " if lines[IN_AN_ALERT:] else ""
    ending = [f"{more}`sidecar summary` has it all."] if lines else []
    if total.running:
        ending.append("What still runs goes on under the usual caps alone. `sidecar stop --all` ends it.")
    return title, text, "\n".join(map(plain, lines[:IN_AN_ALERT] + ending))
