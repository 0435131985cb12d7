"""Prints decisions as a table: a row for each, and under it the text, figures and settings."""

from collections.abc import Iterable
from datetime import tzinfo
from itertools import groupby
from typing import Any

import msgspec

from policies.events import PERSON
from sidecar.days import iso, local
from sidecar.encoding import encode_json
from sidecar.reports.words import BELOW, say, short, whereabouts
from sidecar.store.decisions import Decision
from sidecar.store.sums import TAKEN
from sidecar.terminal import plain

WIDTHS = {"policy": 10, "session": 8, "tool": 16}
ROW = "{{:<8}}  {{:<14}}  {{:<{policy}}}  {{:<{session}}}  {{:>4}}  {{:<{tool}}}  {{}}".format_map(WIDTHS)
HEADER = ROW.format("Time", "Outcome", "Policy", "Session", "Turn", "Tool", "Id")
INDENT = 4
GUARD_KEYS = {"step_gate": "step_", "retry": "retry_", "slow": "slow_"}

OUTCOMES = {
    "deny": ("denied", "deny"),
    "ask": ("asked", "ask"),
    "notice": ("warned", "warn"),
    "stop": ("stopped", "stop"),
    "followup": ("continued", "continue"),
    "hold": ("held", "hold"),
    "retry": ("resumed", "resume"),
    "grant": ("granted", "grant"),
    "pause": ("paused", "pause"),
    "unpause": ("unpaused", "unpause"),
    "skip": ("skipped", "skip"),
    "alert": ("alert", "alert"),
}
UNUSED = {
    "late": "the answer came after the bridge's deadline",
    "cancelled": "the turn was cancelled first",
    "queued": "queued input went first",
    "disabled": "continuing was switched off during the wait",
    "overruled": "a stronger verdict went first",
    "unanswered": "nobody was there to answer",
    "unsupported": "the harness has no way to do it",
}


def decision_fields(d: Decision) -> dict[str, Any]:
    return {"id": d.id} | msgspec.structs.asdict(d) | {"at": iso(d.at)}


def print_decisions(decisions: Iterable[Decision], zone: tzinfo, own_host: str) -> None:
    """Prints decisions that come oldest first. Equal ones in a row, and unchanged settings, are printed once."""
    day = None
    shown: dict[tuple[str, bytes], int] = {}
    for _, run in groupby(decisions, _likeness):
        d, *repeats = run
        time = local(d.at, zone)
        if time.date() != day:
            gap = "\n" if day else ""
            print(f"{gap}{time:%A %Y-%m-%d} ({zone})\n{HEADER}")
            day = time.date()
        else:
            print()
        names = {"policy": d.policy, "session": short(d.session), "tool": d.tool or "-"}
        long = {key: name for key, name in names.items() if len(plain(name).encode()) > WIDTHS[key]}
        policy, session, tool = (BELOW if key in long else name for key, name in names.items())
        say(ROW.format(f"{time:%H:%M:%S}", _outcome(d), policy, session, d.turn, tool, d.id))
        if long:
            say("; ".join(f"{key} {name}" for key, name in long.items()), INDENT)
        if where := whereabouts(d.project, d.host, d.harness, own_host):
            say(where, INDENT)
        if d.status == "issued":
            say("Sent, but the bridge has not reported what came of it.", INDENT)
        elif d.status not in (*TAKEN, "observed"):
            say(f"Not carried out: {UNUSED.get(d.status, d.status)}.", INDENT)
        say(f'Message to the model: "{d.text}"' if d.command == "followup" else d.text, INDENT)
        if d.figures:
            say(f"Figures: {_pairs(d.figures)}", INDENT)
        first = shown.setdefault((d.policy, bytes(d.settings)), d.id)
        settings = _pairs(_own_settings(d)) if first == d.id else f"as for id {first}"
        if d.policy != PERSON:
            say(f"Settings: {settings}", INDENT)
        if repeats:
            say(f"{len(repeats) + 1} times in a row, up to id {repeats[-1].id}.", INDENT)


def _likeness(d: Decision) -> tuple[object, ...]:
    return d.host, d.session, d.turn, d.tool, d.policy, d.command, d.status, d.text, d.figures, bytes(d.settings)


def _outcome(d: Decision) -> str:
    done, verb = OUTCOMES[d.command]
    return done if d.status in TAKEN else f"would {verb}" if d.status == "observed" else f"not {done}"


def _own_settings(d: Decision) -> dict[str, Any]:
    """Returns a decision's settings, less the keys of the other policies that share the `[guards]` table."""
    others = tuple(prefix for policy, prefix in GUARD_KEYS.items() if policy != d.policy and d.policy in GUARD_KEYS)
    return {key: value for key, value in msgspec.json.decode(d.settings).items() if not key.startswith(others)}


def _pairs(values: dict[str, Any]) -> str:
    def spelled(value: object) -> str:
        return f"[{', '.join(map(spelled, value))}]" if isinstance(value, list) else encode_json(value).decode()

    return ", ".join(f"{key}={spelled(value)}" for key, value in values.items() if value is not None)
