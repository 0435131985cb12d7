import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rich.progress

from policies.facts import DAY_MS
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.harnesses.dsh.home import DshHome
from sidecar.harnesses.dsh.plugins.leftovers import installed_plugins
from sidecar.harnesses.dsh.plugins.sources import Faults
from sidecar.paths import dsh_home, locate
from sidecar.settings import load
from sidecar.settings.checks import problems, show
from sidecar.settings.schema import Broker
from sidecar.store import Store
from sidecar.takeover.answers import ACCEPTED, DECISIONS, import_answers
from sidecar.takeover.lines import Progress
from sidecar.takeover.settings import Merge, merge_settings
from sidecar.takeover.target import Counts, Result, Target
from sidecar.takeover.turns import LEDGER, import_turns
from sidecar.terminal import console, plain

RESULTS: dict[Result, str] = {
    "updated": "updated from a later line",
    "present": "imported before",
    "metered": "that the sidecar recorded itself",
    "repeated": "repeated in the file",
    "expired": "too old to keep",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Reads $DSH_HOME (default ~/.dsh) for dsh-plugin-continue-on-limit, dsh-change-budget and dsh-turnkeeper, "
        "and changes nothing there. It is safe to run again, and while the daemon runs."
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would be imported, and write nothing")
    parser.add_argument("--host", metavar="LOGIN", help="on a team's daemon: the login that the turns belong to")


def run(options: argparse.Namespace) -> None:
    paths, home, faults, now = locate(options.config), dsh_home(), Faults(), now_ms()
    settings = load(paths)
    if not home.is_dir():
        raise SidecarError(f"{home}: there is no dsh home here; set DSH_HOME to the right folder")
    login, joined = DshHome(home).login() or (None, False)
    host = options.host or (login or settings.broker).username
    if cause := next(problems({"username": host}, Broker), ""):
        raise SidecarError(cause.replace("username", "--host", 1))
    added = "would be added" if options.dry_run else "added"

    merge = merge_settings(home, paths.settings, faults, dry_run=options.dry_run)
    _say_settings(merge, paths.settings, added)
    if any((home / name).exists() for name in (LEDGER, DECISIONS, ACCEPTED)):
        opened = Store.open_to_read if options.dry_run else Store.open
        with opened(paths.store) as store, _progress() as progress:
            target = Target(store, host, now, now - settings.retention.record_days * DAY_MS, options.dry_run)
            counted = {
                "Turns": import_turns(home, target, faults, progress),
                "Answers to advice": import_answers(home, target, faults, progress),
            }
        _say_data(counted, added, now)
    else:
        _say(f"Data: dsh-turnkeeper left none in {home}.")

    leftovers = installed_plugins(home, faults)
    _say_faults(faults)
    if login and joined and not settings.broker.url:
        _say(f"This dsh uses the broker at {login.url}. Unless its daemon reads {paths.store}, import there instead.")
    if leftovers:
        _say("These plugins are still installed, and act beside the sidecar. Remove them and restart dsh:")
    for leftover in leftovers:
        _say(f"  {leftover.name}: {leftover.remedy}")
    if options.dry_run:
        _say("This was a dry run. Nothing was written.")


def _say(text: str) -> None:
    print(plain(text), flush=True)


def _say_settings(merge: Merge, file: Path, added: str) -> None:
    same = f", {merge.same} there already" if merge.same else ""
    _say(f"Settings: {len(merge.added)} {added} to {file}{same}.")
    for setting in merge.added:
        _say(f"  {setting}")
    for setting, own in merge.kept:
        _say(f"  {setting.table}.{setting.key} stays at your {show(own)}; {setting.place} has {show(setting.value)}")


def _say_data(counted: dict[str, Counts], added: str, now: int) -> None:
    for name, counts in counted.items():
        rest = "".join(
            f", {counts.results[result]:,} {words}" for result, words in RESULTS.items() if counts.results[result]
        )
        _say(f"{name}: {counts.results['new']:,} {added}{rest}.")
    if expired := [counts.oldest for counts in counted.values() if counts.oldest is not None]:
        days = (now - min(expired)) // DAY_MS + 1
        _say(f"  The oldest is {days:,} days old. To keep it, set [retention] record_days above that and import again.")


def _say_faults(faults: Faults) -> None:
    if lines := faults.lines():
        print("Left out:", *(f"  {plain(line)}" for line in lines), sep="\n", file=sys.stderr)


@contextmanager
def _progress() -> Iterator[Progress]:
    tasks: dict[str, rich.progress.TaskID] = {}
    with rich.progress.Progress(console=console(stderr=True)) as bars:

        def advance(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name)
            bars.update(tasks[name], completed=done, total=total)

        yield advance
