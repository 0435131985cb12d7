"""Words an alert for a lock screen: the project and what happened, then what to do, and last where and when."""

import re
import socket

from sidecar.days import local
from sidecar.reports.words import project_name, short
from sidecar.settings import Settings
from sidecar.store.alerts import StoredAlert
from sidecar.terminal import plain

TITLES = {
    "stop": "a turn was stopped",
    "cap_near": "a spend cap is nearly reached",
    "cap": "a spend cap is reached",
    "overage": "paid overage has begun",
    "unpriced": "a model has no price",
    "budget": "the change budget ended the work",
    "lost_work": "an agent discarded your changes",
    "failed": "a turn failed",
    "resumed": "a turn has resumed",
    "approval": "an agent is waiting for you",
    "stalled": "a turn has stalled",
    "unchecked": "calls ran unchecked",
    "refused": "an agent tried to loosen a guard",
    "finished": "the work is finished",
}
NIGHT = "night"
"""The topic of a night's summary. It is always sent, belongs to no session, and its remedy has several lines."""
NAME_CHARS = 24

_OWN_NAME = re.compile(r"^Stopped by dsh-sidecar: (.)")
_NO_WORD = re.compile(r"[^\w.-]+")


def compose(alert: StoredAlert, settings: Settings) -> tuple[str, str]:
    """Returns an alert's title and body. Services do not escape a title, so it keeps only a name's plain letters."""
    host = socket.gethostname() if alert.host == settings.broker.username else alert.host
    title = alert.title or TITLES.get(alert.topic, "an alert")
    if alert.topic == NIGHT:
        return title, "\n".join(map(plain, filter(None, (alert.text, *alert.remedy.split("\n"), f"Host: {host}"))))
    name = _NO_WORD.sub(" ", project_name(alert.project)).strip()
    name = name if len(name) <= NAME_CHARS else f"{name[: NAME_CHARS - 1]}…"
    text = _OWN_NAME.sub(lambda found: found[1].upper(), alert.text)
    remedy = re.sub(r"(`sidecar \w+ (?:--session )?)([\w-]+)", lambda found: found[1] + short(found[2]), alert.remedy)
    lines = (
        text,
        remedy,
        alert.project and f"Project: {alert.project}",
        alert.session and f"Session: {alert.session}",
        f"Host: {host}",
        f"Time: {local(alert.at, settings.zone()):%Y-%m-%d %H:%M %Z}",
    )
    return f"{name or 'dsh-sidecar'}: {title}", "\n".join(map(plain, filter(None, lines)))
