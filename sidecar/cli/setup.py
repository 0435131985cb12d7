"""`sidecar setup`: guards every harness on this machine, starts the service, imports the history and checks it all."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from policies import budget
from policies.units import counted
from sidecar.cli import offers, service
from sidecar.cli.doctor import show_finding
from sidecar.cli.import_ import read_logs
from sidecar.cli.install import get_consent, install_bridge, present_login
from sidecar.cli.questions import at_terminal, confirm
from sidecar.cli.run import team_login
from sidecar.doctor import examine
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES, TITLES, listed
from sidecar.harnesses.finding import Finding
from sidecar.harnesses.harness import Harness
from sidecar.os_service.manager import ServiceManager
from sidecar.paths import Paths, locate
from sidecar.person import require_person
from sidecar.replay.fit import FLOORS, fit_budget
from sidecar.replay.progress import Progress
from sidecar.replay.usage import Limits
from sidecar.reports.history import open_history
from sidecar.reports.report import print_outline
from sidecar.reports.summary import summarise
from sidecar.reports.words import say
from sidecar.settings import load
from sidecar.settings.writer import set_values

INDENT = 2
AT_LIMIT = {"ask": "you are asked", "deny": "changes are denied", "warn": "the model is warned"}


def add_setup(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="accept the plan, and ask nothing")
    parser.add_argument("--no-service", action="store_true", help="install no service; you run the daemon yourself")
    parser.epilog = (
        "It shows its plan and asks first. It keeps every setting that you have made, and is safe to run again, "
        "which is also the step after an upgrade. It exits with 1 if a step or a check fails."
    )


def run_setup(options: argparse.Namespace) -> int:
    require_person(options.config, "set up the guards")
    setup = Setup(
        locate(options.config), wants_service=not options.no_service, asking=at_terminal() and not options.yes
    )
    print("The plan:")
    for number, step in enumerate(setup.plan(), 1):
        say(f"{number}. {step}", INDENT, hanging=3)
    if not options.yes:
        confirm("Go ahead?", default=True)
    return int(not setup.carry_out())


class Setup:
    """What is found on this machine, and the steps that follow from it. Making one changes no setting."""

    def __init__(self, paths: Paths, *, wants_service: bool, asking: bool) -> None:
        self._paths, self._written, self._asking = paths, load(paths).written, asking
        everyone = [make() for make in HARNESSES.values()]
        self._harnesses = [each for each in everyone if each.is_present() or each.installed_login()]
        self._with_logs = [each for each in self._harnesses if each.log_reader().has_logs()]
        self._team = team_login(paths)
        self._process = "gateway" if self._team else "daemon"
        self._unset_limits = [key for key in Limits._fields if f"budget.{key}" not in self._written]
        self._manager, self._why_no_service = self._find_manager() if wants_service else (None, "--no-service is given")
        self._failed: list[str] = []

    def _find_manager(self) -> tuple[ServiceManager | None, str]:
        """Returns the service manager to use, or else the reason that there is none."""
        if not (manager := service.find_manager()):
            return None, "there is no systemd or launchd here"
        try:
            running = manager.running()
        except SidecarError:
            return None, "this shell has no systemd user session"
        if not running and service.answers(self._paths):
            return None, f"a {self._process} that was started in another way is running"
        return manager, ""

    def plan(self) -> Iterator[str]:
        if self._team:
            yield f"Stay with the team at {self._team.url}, whose daemon has the settings."
        elif changes := list(self._budget_changes()):
            yield f"In {self._paths.settings}, {' and '.join(changes)}."
        for harness in self._harnesses:
            verb = "Update the guard on" if harness.installed_login() else "Guard"
            consent = f" {harness.consent}" if harness.consent else ""
            yield f"{verb} {harness.title}, in {harness.home}.{consent}"
        if not self._harnesses:
            yield f"Guard no harness, since {listed(TITLES.values())} was not found. Run this again once you have one."
        if self._manager:
            yield f"Run the {self._process} now and at every login, as the service in {self._manager.file}."
        else:
            yield f"Install no service, since {self._why_no_service}."
        if self._with_logs and not self._team:
            titles = listed((each.title for each in self._with_logs), "and")
            yield f"Import times, tokens and costs from the logs of {titles}. No prompt or code is kept."
        if self._asking and not self._team:
            yield "Offer a cap on each day's spending, and alerts, unless you have them."
        yield "Check it all, and sum up your last 30 days."

    def _budget_changes(self) -> Iterator[str]:
        if len(self._unset_limits) == len(FLOORS):
            yield f"fit the change budget to your past prompts (at least {_spelled(FLOORS)})"
        elif self._unset_limits:
            yield f"fit the change budget's {' and '.join(self._unset_limits)} to your past prompts"
        if "budget.action" not in self._written:
            yield "set the budget to ask you when a prompt needs more"

    def carry_out(self) -> bool:
        """Runs every step, also after one has failed. Returns whether all went well."""
        if not self._team:
            self._step("Change budget", self._fit_budget)
        for harness in self._harnesses:
            self._step(harness.title, partial(self._guard, harness))
        if self._manager:
            self._step("Service", partial(self._start_service, self._manager))
        if not self._team:
            if self._with_logs:
                self._step("History", self._import_history)
            self._step("Day cap", partial(offers.offer_day_cap, self._paths, asking=self._asking))
            self._step("Alerts", partial(offers.offer_alerts, self._paths, asking=self._asking))
        running = service.answers(self._paths)
        self._step("Doctor", partial(self._check, to_be_started=not (running or self._manager)))
        if running or not self._team:
            self._step("Your last 30 days", self._sum_up)
        print()
        for line in self._what_is_left(running=running):
            say(line)
        return not self._failed

    def _step(self, title: str, work: Callable[[], None]) -> None:
        print(f"\n{title}", flush=True)
        try:
            work()
        except (SidecarError, OSError) as error:
            self._failed.append(title)
            print(" " * INDENT + f"FAILED: {error}", flush=True)

    def _fit_budget(self) -> None:
        values: dict[str, Any] = {} if "budget.action" in self._written else {"budget.action": "ask"}
        if self._unset_limits:
            with Progress() as progress:
                limits, prompts = fit_budget(self._with_logs, load(self._paths), progress)
            values |= {f"budget.{key}": getattr(limits, key) for key in self._unset_limits}
            say(f"Measured {counted(prompts, 'past prompt')}." if prompts else "There are no past prompts.", INDENT)
        settings = set_values(self._paths, values, lambda key: None) if values else load(self._paths)
        now = settings.table(budget.POLICY)
        if not now.enabled or now.action not in AT_LIMIT:
            say("It is switched off, as you have set it.", INDENT)
            return
        allowed = _spelled(Limits(now.max_files, now.max_mutations, now.max_bytes))
        kept = [key for key in (*Limits._fields, "action") if f"budget.{key}" in self._written]
        also = f" Kept your {listed(kept, 'and')}." if kept else ""
        say(f"A prompt may use {allowed}. Past that, {AT_LIMIT[now.action]}.{also}", INDENT)

    def _guard(self, harness: Harness) -> None:
        for line in install_bridge(self._paths, harness, present_login(self._paths, harness)):
            say(line, INDENT)
        if line := get_consent(harness, given=bool(harness.consent)):
            say(line, INDENT)

    def _start_service(self, manager: ServiceManager) -> None:
        for line in service.install_service(manager, self._paths):
            say(line, INDENT)

    def _import_history(self) -> None:
        found, complaints = read_logs(self._paths, load(self._paths), self._with_logs)
        for harness, each in found.items():
            logs = counted(each.read + each.unchanged, "log")
            say(f"{harness.title}: {counted(each.counts.results['new'], 'turn')} added from {logs}.", INDENT)
        for complaint in complaints[:1]:
            more = f" There are {len(complaints) - 1:,} more such faults." if complaints[1:] else ""
            say(f"{complaint}{more}", INDENT)

    def _check(self, *, to_be_started: bool) -> None:
        """Prints the doctor's findings. If the person is yet to start the daemon, its absence is no failure."""
        own_broker = not (self._team or load(self._paths).broker.url)
        absent = {self._process, "gateway", *["broker"] * own_broker} if to_be_started else set()
        failures = 0
        for found in examine(self._paths, [make() for make in HARNESSES.values()]):
            skipped = found.status == "fail" and found.check in absent
            finding = Finding(found.check, "skip", f"the {self._process} is not running yet") if skipped else found
            failures += finding.status == "fail"
            show_finding(finding, INDENT)
        if failures:
            self._failed.append("Doctor")

    def _sum_up(self) -> None:
        with open_history(self._paths) as history:
            history.selection = history.last_days()
            print_outline(summarise(history), INDENT)

    def _what_is_left(self, *, running: bool) -> Iterator[str]:
        if self._failed:
            yield f"Not done: see {listed(self._failed, 'and')} above. Mend that, then run `sidecar setup` again."
        elif running and self._harnesses:
            yield f"Done. Restart {listed((each.title for each in self._harnesses), 'and')} if running."
        elif running:
            yield f"The {self._process} runs, but guards no harness on this machine."
        if not (running or self._manager):
            yield (
                f"Nothing is guarded until the {self._process} runs. Start it with `sidecar run`, in a terminal that "
                "stays open or under a supervisor of your own. `sidecar doctor` then checks the rest."
            )
        elif not self._manager:
            yield f"The {self._process} was left running as it was. After an upgrade, restart it."


def _spelled(limits: Limits) -> str:
    size = counted(limits.max_bytes, "byte") if limits.max_bytes % (1 << 20) else f"{limits.max_bytes >> 20} MiB"
    return f"{counted(limits.max_files, 'file')}, {counted(limits.max_mutations, 'change')} and {size}"
