import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

from sidecar.bus.login import login_for
from sidecar.client import ask
from sidecar.paths import Paths, write_atomically
from sidecar.settings import load
from tests.support.home import scratch_environment
from tests.support.waiting import free_port, until

PATIENT = "[bridge]\ndeadline_ms = 20000\n"


class Sidecar:
    """The `sidecar` command and its daemon, as real processes with homes of their own: theirs, dsh's and the user's."""

    def __init__(self, folder, mosquitto=None, command=(sys.executable, "-m", "sidecar"), database=None):
        """With `database`, a schema of the tests' PostgreSQL, the store is there."""
        self.database = database
        self.home, self.dsh_home, self.command = folder / "sidecar-home", folder / "dsh-home", command
        self.paths = Paths(self.home / "sidecar.toml", self.home)
        self.log_file, self.user_home = folder / "daemon.log", folder / "user-home"
        self.env = scratch_environment(self.user_home)
        self.env |= {"SIDECAR_HOME": str(self.home), "DSH_HOME": str(self.dsh_home), "COLUMNS": "80"}
        self.port = mosquitto.port if mosquitto else free_port()
        self.process = None
        self.patient = False
        """Settings with no `bridge` key get a long deadline, so that a busy machine leaves no call unchecked."""
        self._entries, self._read, self._reading = [], 0, threading.Lock()
        self._broker = f"port = {self.port}"
        if mosquitto:
            self._broker = f'url = "{mosquitto.url}"\npassword_file = "{mosquitto.password_file}"'
            self._broker += f'\nca_file = "{mosquitto.ca_file}"'
        self.configure("")

    def configure(self, toml):
        """Writes the settings, less `[broker]` and `[store]`. A running daemon has reloaded them when this returns."""
        before = len(self.logged("settings_reloaded", "settings_refused"))
        if self.patient and "bridge" not in toml:
            toml += f"\n{PATIENT}"
        if self.database and "[store]" not in toml:
            toml += f"\n{self.database.toml()}"
        write_atomically(self.paths.settings, f"{toml}\n[broker]\n{self._broker}\n".encode())
        if self.running:
            until(
                lambda: len(self.logged("settings_reloaded", "settings_refused")) > before,
                "a reload",
                process=self.process,
                log=self.log_file,
            )

    def use_prefix(self, prefix):
        self._broker += f'\nprefix = "{prefix}"'
        self.configure("")

    def cli(self, *args, check=True, env=None, **options):
        command = [*self.command, *map(str, args)]
        done = subprocess.run(command, env=self.env | (env or {}), capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, done.stderr + done.stdout
        return done

    def json(self, *args):
        return [json.loads(line) for line in self.cli(*args, "--json").stdout.splitlines()]

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, env=None, until_logged="ready", **options):
        """`until_logged` is an event, or several with spaces between them."""
        events = until_logged.split()
        before = len(self.logged(*events))
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "run"], env=self.env | (env or {}), stdout=log, stderr=log, **options
            )
        until(lambda: not self.running or len(self.logged(*events)) > before, "the daemon")
        assert self.running, self.log_file.read_text()
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(20)

    def kill(self):
        if self.running:
            self.stop(signal.SIGKILL)

    def logged(self, *events):
        """Each line is parsed once, since this is polled and a long run's log is large."""
        with self._reading, suppress(FileNotFoundError), self.log_file.open("rb") as log:
            log.seek(self._read)
            *lines, unfinished = log.read().split(b"\n")
            self._read = log.tell() - len(unfinished)
            self._entries += [json.loads(line) for line in lines if line.startswith(b"{")]
        return [entry for entry in self._entries if entry["event"] in events]

    def login(self):
        return login_for(load(self.paths).broker, self.paths)

    def ask(self, query, **args):
        return asyncio.run(ask(self.login(), query, args))

    def sql(self, statement, *parameters):
        if self.database:
            return self.database.rows(statement, parameters)
        with closing(sqlite3.connect(f"{self.paths.store.as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(statement, parameters)]

    def turns(self, at_least=0):
        """The ledger, oldest first. A turn's record comes a moment after the turn."""
        until(lambda: len(self.sql("SELECT id FROM turns")) >= at_least, f"{at_least} turns")
        return [json.loads(row["record"]) for row in self.sql("SELECT record FROM turns ORDER BY started, turn")]

    def decisions(self):
        return self.sql("SELECT * FROM decisions ORDER BY id")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
