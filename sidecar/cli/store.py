"""`sidecar store copy`: copies the whole store between SQLite and PostgreSQL."""

import argparse
import fcntl
from contextlib import suppress
from pathlib import Path

from policies.units import counted, dollars, to_usd
from sidecar.errors import SidecarError
from sidecar.paths import Paths, locate
from sidecar.replay.progress import Progress
from sidecar.settings import Settings, load
from sidecar.store import Store
from sidecar.store.copying import NotEmptyError, copy
from sidecar.terminal import plain

EMPTY_TARGET = {
    "postgresql": "Name a new database or schema in [store] url, and copy before any daemon starts on it.",
    "sqlite": "Move that file away, or name a new one with --file.",
}


def add_store(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    summary = "copy all of the store between the SQLite file and the database of [store] url"
    copying = actions.add_parser("copy", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    copying.add_argument("--to", choices=("postgresql", "sqlite"), required=True, help="which of them is the target")
    copying.add_argument("--file", type=Path, help="the SQLite file, if not the data folder's")
    copying.add_argument("--config", type=Path, metavar="FILE", default=argparse.SUPPRESS, help="the settings file")
    copying.epilog = "Stop the daemons first. The target has to be empty, and the source is left as it is."


def run_store(options: argparse.Namespace) -> None:
    paths = locate(options.config)
    settings, file = load(paths), (options.file or paths.store).expanduser().absolute()
    if not settings.store.url:
        raise SidecarError(f"there is no database to copy to or from; set [store] url in {paths.settings}")
    upwards = options.to == "postgresql"
    if upwards and not file.is_file():
        raise SidecarError(f"{file}: there is no store here; name it with --file")
    _refuse_running_daemon(file)
    with Store.open_for(settings, paths, write=upwards) as server:
        if active := [f"{found.active} for {found.prefix}" for found in server.database.daemons() if found.active]:
            raise SidecarError(f"{server.location}: stop its daemons first: {plain(', '.join(active))}")
        if not server.database.prefix:
            raise SidecarError(f"{server.location}: there is no store here")
        with Store.open_to_read(file) if upwards else Store.open(file) as local, Progress() as progress:
            source, target = (local, server) if upwards else (server, local)
            try:
                copied = copy(source.database, target.database, progress)
            except NotEmptyError as error:
                raise SidecarError(f"{error}. {EMPTY_TARGET[options.to]}") from None
    turns, decisions = counted(copied.rows["turns"], "turn"), counted(copied.rows["decisions"], "decision")
    print(f"Copied {turns} and {decisions} from {plain(source.location)} to {plain(target.location)}.")
    print(
        f"Checked: both hold the same {counted(sum(copied.rows.values()), 'row')}, "
        f"{counted(copied.tokens, 'token')} and {dollars(to_usd(copied.cost))}."
    )
    print(_next_step(settings, paths, file, upwards=upwards))


def _refuse_running_daemon(file: Path) -> None:
    with suppress(FileNotFoundError), file.with_name("daemon.lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            process = lock.read().strip() or "unknown"
            raise SidecarError(f"stop the daemon (process {process}) first, or the copy would miss its work") from None


def _next_step(settings: Settings, paths: Paths, file: Path, *, upwards: bool) -> str:
    if upwards:
        return f"Start the daemon. It goes on from the same counts, under the prefix {settings.broker.prefix}."
    move = "" if file == paths.store else f"move the file to {plain(str(paths.store))}, "
    return f"To use it, {move}remove [store] url from the settings and start the daemon."
