"""`sidecar import`: runs `sidecar.importer` on past logs or on three dsh plugins' files, and prints what it added."""

import argparse
import sys
from pathlib import Path

from policies.facts import DAY_MS
from policies.units import counted, dollars, to_usd
from sidecar.bus.login import InstalledLogin
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES, REGISTRY, listed
from sidecar.harnesses.dsh.home import DshHome, dsh_home
from sidecar.harnesses.dsh.plugins.leftovers import installed_plugins
from sidecar.harnesses.dsh.plugins.sources import Faults
from sidecar.harnesses.harness import Harness
from sidecar.harnesses.log_reader import LogReader, no_logs
from sidecar.importer.answers import ACCEPTED, DECISIONS, import_answers
from sidecar.importer.log_ledger import Found
from sidecar.importer.logs import Watcher, import_logs
from sidecar.importer.settings import Merge, merge_settings
from sidecar.importer.target import Counts, Result, Target
from sidecar.importer.turns import LEDGER, import_turns
from sidecar.paths import Paths, locate
from sidecar.person import require_person
from sidecar.replay.progress import Progress
from sidecar.settings import Settings, load
from sidecar.settings.checks import problems, show
from sidecar.settings.schema import Broker
from sidecar.store import Store
from sidecar.terminal import plain

RESULTS: dict[Result, str] = {
    "updated": "updated from a later line",
    "mended": "mended where the sidecar's own record was short",
    "present": "imported before",
    "metered": "that the sidecar recorded itself",
    "repeated": "repeated in the file",
    "copied": "copied from another session",
    "expired": "too old to keep",
    "future": "dated far in the future",
}
MAX_COMPLAINTS = 100


def add_import(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Reads $DSH_HOME (default ~/.dsh) for dsh-plugin-continue-on-limit, dsh-change-budget and dsh-turnkeeper, "
        f"or with --logs the session logs in {listed((each.home for each in REGISTRY), 'and')}. "
        "It changes nothing in those folders, and is safe to run again, and while the daemon runs."
    )
    parser.add_argument("--logs", action="store_true", help="fill the ledger from the harnesses' own session logs")
    parser.add_argument("--harness", choices=list(HARNESSES), help="with --logs: read only this one's (default: all)")
    parser.add_argument("--dry-run", action="store_true", help="say what would be imported, and write nothing")
    parser.add_argument("--host", metavar="LOGIN", help="on a team's daemon: the login that the turns belong to")


def run_import(options: argparse.Namespace) -> None:
    if options.harness and not options.logs:
        raise SidecarError("--harness goes with --logs")
    paths = locate(options.config)
    (_import_logs if options.logs else _import_plugins)(options, paths, load(paths))
    if options.dry_run:
        _say("This was a dry run. Nothing was written.")


def _import_logs(options: argparse.Namespace, paths: Paths, settings: Settings) -> None:
    harnesses = [make() for name, make in HARNESSES.items() if options.harness in (None, name)]
    readers = {harness: harness.log_reader() for harness in harnesses}
    if not any(reader.has_logs() for reader in readers.values()):
        raise no_logs(readers.values())
    found, complaints = read_logs(paths, settings, harnesses, host=options.host, dry_run=options.dry_run)
    for harness, reader in readers.items():
        _say_found(reader, found.get(harness), _added(options))
    if len(complaints) > MAX_COMPLAINTS:
        complaints[MAX_COMPLAINTS:] = [f"and {len(complaints) - MAX_COMPLAINTS:,} more"]
    _say_faults(complaints)
    location = Store.location_for(settings, paths)
    _say(f"The ledger is in {location}. `sidecar report --all` sums it up.")
    _say("Costs are list prices, also under a subscription. They count towards the spend caps of their day.")
    for harness in found:
        _say_other_broker(readers[harness].title, harness.installed_login(), settings, location)


def read_logs(
    paths: Paths, settings: Settings, harnesses: list[Harness], *, host: str | None = None, dry_run: bool = False
) -> tuple[dict[Harness, Found], list[str]]:
    """Imports the harnesses' logs. Returns what was found for each that has any, and what had to be left out."""
    complaints: list[str] = []
    found: dict[Harness, Found] = {}

    def complain(path: Path, problem: str) -> None:
        complaints.append(f"{path}: {problem}")

    hosts = {harness: _host(host, settings, harness.installed_login()) for harness in harnesses}
    with Store.open_for(settings, paths, write=not dry_run) as store, Progress() as progress:
        for harness in harnesses:
            if (reader := harness.log_reader()).has_logs():
                target = _target(store, hosts[harness], settings, dry_run=dry_run)
                logs, watcher = reader.find(reader.home, complain), Watcher(complain, progress.show)
                found[harness] = import_logs(reader, logs, harness.traits.name, settings, target, watcher)
    return found, complaints


def _import_plugins(options: argparse.Namespace, paths: Paths, settings: Settings) -> None:
    home, faults = dsh_home(), Faults()
    if not home.is_dir():
        raise SidecarError(f"{home}: there is no dsh home here; set DSH_HOME to the right folder")
    login = DshHome(home).login()
    host, added = _host(options.host, settings, login), _added(options)

    if not options.dry_run:
        require_person(options.config, "import settings")
    merge = merge_settings(home, paths.settings, faults, dry_run=options.dry_run)
    _say_settings(merge, paths.settings, added)
    if any((home / name).exists() for name in (LEDGER, DECISIONS, ACCEPTED)):
        with Store.open_for(settings, paths, write=not options.dry_run) as store, Progress() as progress:
            target = _target(store, host, settings, dry_run=options.dry_run)
            counts_of = {
                "Turns": import_turns(home, target, faults, progress.show),
                "Answers to advice": import_answers(home, target, faults, progress.show),
            }
        for name, counts in counts_of.items():
            _say(f"{name}: {_results(counts, added)}.")
        _say_oldest(list(counts_of.values()))
        _say(f"The ledger is in {store.location}.")
    else:
        _say(f"Data: dsh-turnkeeper left none in {home}.")

    leftovers = installed_plugins(home, faults)
    _say_faults(faults.lines())
    _say_other_broker("dsh", login, settings, Store.location_for(settings, paths))
    if leftovers:
        _say("These plugins are still installed, and act beside the sidecar. Remove them and restart dsh:")
    for leftover in leftovers:
        _say(f"  {leftover.name}: {leftover.remedy}")


def _host(given: str | None, settings: Settings, installed: InstalledLogin | None) -> str:
    host = given or (installed.login if installed else settings.broker).username
    if cause := next(problems({"username": host}, Broker), ""):
        raise SidecarError(cause.replace("username", "--host", 1))
    return host


def _target(store: Store, host: str, settings: Settings, *, dry_run: bool) -> Target:
    now = now_ms()
    kept_since = now - settings.retention.record_days * DAY_MS
    return Target(store, host, now, kept_since, dry_run, settings.estimates_unpriced())


def _added(options: argparse.Namespace) -> str:
    return "would be added" if options.dry_run else "added"


def _say(text: str) -> None:
    print(plain(text), flush=True)


def _say_settings(merge: Merge, file: Path, added: str) -> None:
    same = f", {merge.same} there already" if merge.same else ""
    _say(f"Settings: {len(merge.added)} {added} to {file}{same}.")
    for setting in merge.added:
        _say(f"  {setting}")
    for setting, own in merge.kept:
        _say(f"  {setting.table}.{setting.key} stays at your {show(own)}; {setting.place} has {show(setting.value)}")


def _say_found(reader: LogReader, found: Found | None, added: str) -> None:
    if not found:
        _say(f"{reader.title}: no logs in {reader.home}.")
        return
    same = f", {found.unchanged:,} unchanged" if found.unchanged else ""
    _say(f"{reader.title}: {counted(found.read, 'log')} read in {reader.home}{same}.")
    if found.read:
        _say(f"  Turns: {_results(found.counts, added)}.")
    unpriced = sorted(+found.unpriced)
    if found.tokens:
        cost = f", costing about {dollars(to_usd(found.cost))}" if found.cost or not unpriced else ""
        _say(f"  Tokens: {found.tokens:,} {added}{cost}.")
    if found.estimated > 0:
        _say(f"  Some tokens or prices are estimated in {counted(found.estimated, 'turn')}.")
    if unpriced:
        names = ", ".join(name or "an unnamed model" for name in unpriced)
        _say(f"  No price is known for {names}. Set one under [prices.models] and import again.")
    _say_oldest([found.counts])


def _results(counts: Counts, added: str) -> str:
    rest = [f"{counts.results[result]:,} {words}" for result, words in RESULTS.items() if counts.results[result]]
    return ", ".join([f"{counts.results['new']:,} {added}", *rest])


def _say_oldest(each: list[Counts]) -> None:
    if expired := [counts.oldest for counts in each if counts.oldest is not None]:
        days = (now_ms() - min(expired)) // DAY_MS + 1
        _say(f"  The oldest is {days:,} days old. To keep it, set [retention] record_days above that and import again.")


def _say_other_broker(title: str, installed: InstalledLogin | None, settings: Settings, location: str) -> None:
    if installed and installed.joined and not settings.broker.url:
        url = installed.login.url
        _say(f"This {title} uses the broker at {url}. Unless its daemon reads {location}, import there instead.")


def _say_faults(lines: list[str]) -> None:
    if lines:
        print("Left out:", *(f"  {plain(line)}" for line in lines), sep="\n", file=sys.stderr)
