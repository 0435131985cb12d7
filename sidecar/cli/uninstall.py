"""`sidecar uninstall`: takes the bridge out of one harness, or removes every bridge, the service and the data."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sidecar.cli import service
from sidecar.cli.questions import confirm
from sidecar.errors import SidecarError
from sidecar.harnesses import HARNESSES
from sidecar.harnesses.log_homes import LogHome, log_homes, note_log_home
from sidecar.paths import Paths, locate, own_data
from sidecar.person import require_person
from sidecar.reports.words import say
from sidecar.settings import load
from sidecar.terminal import plain


def add_uninstall(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--harness", choices=HARNESSES, help="the one to leave (default: dsh)")
    which.add_argument("--all", action="store_true", help="leave every harness, and remove the service")
    parser.add_argument("--purge", action="store_true", help="as --all, and delete the ledger and the checkpoints too")
    parser.add_argument("--yes", "-y", action="store_true", help="with --purge: do not ask")
    parser.epilog = "Your settings file always stays. So does the data, unless you give --purge."


def run_uninstall(options: argparse.Namespace) -> int:
    require_person(options.config, "uninstall the guards")
    paths = locate(options.config)
    if options.purge and options.harness:
        raise SidecarError("--purge removes everything, so it does not go with --harness")
    if not (options.all or options.purge):
        _leave(paths, options.harness or next(iter(HARNESSES)))
        for name, make in HARNESSES.items():
            if (other := make()).installed_login():
                print(f"{other.title} is still guarded. To leave it too: sidecar uninstall --harness {name}, or --all")
        return 0
    if options.purge:
        _refuse_under_other_daemon(paths)
        if own_data(paths) and not options.yes:
            say(f"This deletes the ledger and every checkpoint in {paths.data}, for good.")
            confirm("Delete them?", default=False)
    if not _remove_all(paths):
        raise SidecarError("not everything was removed, and the data stays. Mend that, then run this again")
    if options.purge:
        _purge(paths)
    else:
        say(f"The data in {paths.data} stays; `sidecar uninstall --purge` deletes it.")
    if paths.settings.exists():
        print(plain(f"Your settings in {paths.settings} stay."))
    return 0


def _leave(paths: Paths, name: str) -> None:
    harness = HARNESSES[name]()
    for line in harness.uninstall():
        print(line)
    note_log_home(paths, name, harness.log_reader().home, read=False)


def _leave_other_home(paths: Paths, home: LogHome) -> None:
    """Removes a bridge that was installed while the harness's variable named another folder."""
    with _variable(home.reader().variable, home.folder):
        _leave(paths, home.harness)


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if before is None else {name: before})


def _remove_service() -> None:
    if (manager := service.find_manager()) and manager.file.exists():
        print(service.remove_service(manager))


def _remove_all(paths: Paths) -> bool:
    """Removes every bridge and the service, going on past a failure. Returns whether there was none."""
    done = []
    for name, make in HARNESSES.items():
        if (harness := make()).installed_login():
            done.append(_attempt(partial(_leave, paths, name)))
        elif harness.is_present() and not _attempt(partial(_leave, paths, name)):
            print(f"{harness.title} was not guarded, so that does not stop the rest.")
    done += [_attempt(partial(_leave_other_home, paths, home)) for home in log_homes(paths)] if all(done) else []
    return all([*done, _attempt(_remove_service)])


def _attempt(work: Callable[[], None]) -> bool:
    try:
        work()
    except (SidecarError, OSError) as error:
        print(f"sidecar: {error}", file=sys.stderr)
        return False
    return True


def _refuse_under_other_daemon(paths: Paths) -> None:
    """A daemon that is not the service would go on running, and write to the deleted store."""
    manager = service.find_manager()
    if not (manager and manager.file.exists() and manager.running()) and service.gateway_runs(paths):
        raise SidecarError("a daemon that is not the service is running on this data; stop it first")


def _purge(paths: Paths) -> None:
    found = own_data(paths)
    for each in found:
        shutil.rmtree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
    for folder in sorted({paths.data, *(each.parent for each in found)}, reverse=True):
        with suppress(OSError):  # it has other files too
            folder.rmdir()
    print(plain(f"Deleted the data in {paths.data}." if found else f"There is no data in {paths.data}."))
    with suppress(SidecarError):
        if load(paths).store.url:
            print("The ledger in PostgreSQL stays; drop it there.")
