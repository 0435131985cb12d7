"""Imports the logs that the daemon names on standard input, and prints the sessions that it had no record of.

It runs as a process of its own, so that a long log takes neither time nor memory from the daemon.
"""

import os
import sys
from pathlib import Path

import msgspec

from policies.facts import DAY_MS
from sidecar.days import now_ms
from sidecar.errors import SidecarError
from sidecar.harnesses.log_homes import LogRequest
from sidecar.importer.logs import Watcher, import_logs
from sidecar.importer.target import Target
from sidecar.paths import Paths
from sidecar.store import Store

NICENESS = 10


def main() -> None:
    os.nice(NICENESS)
    request = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=LogRequest)
    settings, home, now = request.settings, request.home, now_ms()
    with Store.open_for(settings, Paths(Path(request.settings_file), Path(request.data)), write=True) as store:
        kept_since = now - settings.retention.record_days * DAY_MS
        target = Target(
            store,
            settings.broker.username,
            now,
            kept_since,
            dry_run=False,
            estimates_unpriced=request.estimates_unpriced,
        )
        logs = [Path(os.fsdecode(log)) for log in request.logs]
        found = import_logs(home.reader(), logs, home.harness, settings, target, Watcher(_ignore, _ignore))
    sys.stdout.buffer.write(msgspec.json.encode(list(found.unseen.values())))


def _ignore(*_: object) -> None:
    """Drops progress and complaints. A log that is being written often ends in a torn line."""


if __name__ == "__main__":
    try:
        main()
    except SidecarError as error:
        sys.exit(str(error))
