"""The two settings that `sidecar setup` offers: a cap on each day's spending, and alerts."""

import argparse
import asyncio
from collections.abc import Callable
from decimal import Decimal

from msgspec.structs import replace

from policies import spend, watch
from policies.units import counted, dollars, to_usd
from sidecar.cli.notify import send_test
from sidecar.cli.questions import answer_to
from sidecar.cli.values import usd
from sidecar.days import Days
from sidecar.errors import SidecarError
from sidecar.paths import Paths
from sidecar.receivers import receivers_for
from sidecar.reports.history import open_history
from sidecar.reports.summary import summarise
from sidecar.reports.words import say
from sidecar.settings import load
from sidecar.settings.writer import set_values

INDENT = 2


def offer_day_cap(paths: Paths, *, asking: bool) -> None:
    settings = load(paths)
    if cap := settings.table(spend.POLICIES["global"]).max_usd_per_day:
        say(f"Kept your cap of {dollars(Decimal(str(cap)))} a day.", INDENT)
        return
    with open_history(paths) as history:
        history.selection = history.last_days()
        days = {day: to_usd(totals.known_cost) for day, totals in summarise(history).days.items()}
        today = days.get(Days(history.zone).of(history.now), Decimal(0))
    if any(days.values()):
        say(f"At list prices, the most that a day of the last 30 cost was {dollars(max(days.values()))}.", INDENT)
    holding = {} if "spend.at_cap" in settings.written else {"spend.at_cap": "wait"}

    def set_cap(answer: str) -> None:
        amount = usd(answer)
        set_values(paths, {"spend.max_usd_per_day": amount, **holding}, lambda key: None)
        effect = " At the cap, agents wait until you run `sidecar allow` or the day ends." if holding else ""
        reached = f" Today's {dollars(today)} has reached it already." if today >= amount else ""
        say(f"Set a cap of {dollars(Decimal(str(amount)))} a day.{effect}{reached}", INDENT)

    if not (asking and _ask("The most that all agents may spend in a day, in dollars (Enter for no cap):", set_cap)):
        say("There is no cap. To set one: `sidecar config set spend.max_usd_per_day 10`", INDENT)


def offer_alerts(paths: Paths, *, asking: bool) -> None:
    notify = load(paths).table(watch.POLICY)
    if not notify.enabled:
        say("They are switched off, as you have set it.", INDENT)
        return
    if notify.sends:
        say(f"Kept your {counted(len(receivers_for(notify, paths)), 'receiver')}.", INDENT)
        return

    def set_url(url: str) -> None:
        causes = asyncio.run(send_test(receivers_for(replace(notify, urls=(url,)), paths)))
        if cause := next(filter(None, causes), ""):
            raise SidecarError(f"A test alert was not delivered: {cause}")
        set_values(paths, {"notify.urls": [url]}, lambda key: None)
        say("Sent a test alert, and saved the URL.", INDENT)

    if asking:
        say("An alert tells you when an agent is held, stopped or waiting for you. Any Apprise URL will do.", INDENT)
    if not (asking and _ask("Where to send them, as ntfy://YOUR-TOPIC (Enter for no alerts):", set_url)):
        say("None are sent. To get them: `sidecar config set notify.urls ntfy://YOUR-TOPIC`", INDENT)


def _ask(question: str, use: Callable[[str], None]) -> bool:
    """Asks until an answer can be used, and returns True, or until the person declines."""
    while (answer := answer_to(" " * INDENT + question)) and answer.lower() not in ("n", "no", "none"):
        try:
            use(answer)
        except (SidecarError, argparse.ArgumentTypeError) as error:
            say(str(error), INDENT)
        else:
            return True
    return False
