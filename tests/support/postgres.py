"""A PostgreSQL server of the tests' own, on loopback. The machine's own is never touched."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg
from psycopg.rows import dict_row

from tests.support.waiting import free_port, has_ended, program, until

PASSWORD = "a p@ssword/for:tests"


def server_program(name):
    """Debian keeps these off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return installed[-1] if installed else program(name)


class Postgres:
    """Without `fsync`, a commit survives a killed server but not a power cut, as SQLite's does."""

    def __init__(self, *, fsync=False, parent=None):
        self.initdb, self.binary = server_program("initdb"), server_program("postgres")
        self.port, self.process, self._fsync, self._schemas = free_port(), None, fsync, count(1)
        # Not in pytest's folder, which the server's user cannot enter: PostgreSQL refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="sidecar-postgres-", dir=parent))
        self.password_file, self.log = self.folder / "password", self.folder / "log"
        self.password_file.write_text(PASSWORD)
        self._user = {"cwd": self.folder}
        if os.geteuid() == 0:
            user = pwd.getpwnam("postgres")
            self._user |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            os.chown(self.folder, user.pw_uid, user.pw_gid)
        # A collation that is not by bytes, as on most servers.
        flags = "-D data -U admin -A scram-sha-256 --pwfile password -E UTF8 --locale C --no-sync"
        flags += " --locale-provider icu --icu-locale en"
        subprocess.run([self.initdb, *flags.split()], check=True, capture_output=True, **self._user)

    def start(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings |= {"fsync": self._fsync, "shared_buffers": "32MB", "dynamic_shared_memory_type": "mmap"}
        settings |= {"shared_memory_type": "mmap"}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([self.binary, "-D", "data", *flags], stdout=log, stderr=log, **self._user)
        until(self._answers, "PostgreSQL", process=self.process, log=self.log)
        return self

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def url(self, schema="public", user="admin", port=None):
        return f"postgresql://{user}@127.0.0.1:{port or self.port}/postgres?options=-csearch_path%3D{schema}"

    def sql(self, statement, schema="public"):
        with psycopg.connect(self.url(schema), password=PASSWORD, autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_store(self):
        """An empty schema."""
        name = f"store_{next(self._schemas)}"
        self.sql(f"CREATE SCHEMA {name}")
        return Schema(self, name)

    def _processes(self):
        server = psutil.Process(self.process.pid)
        return [server, *server.children()]

    def _signal(self, number):
        self.process.send_signal(signal.SIGSTOP)  # or it would start new ones meanwhile
        for process in (processes := self._processes()[::-1]):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def kill(self):
        """As a crash does. `start` recovers it."""
        if self.process and self.process.poll() is None:
            processes = self._signal(signal.SIGKILL)
            self.process.wait()
            until(lambda: all(has_ended(process.pid) for process in processes), "PostgreSQL's end")

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.thaw()
            self.process.send_signal(signal.SIGQUIT)  # at once, but it frees its shared memory
            self.process.wait()
        shutil.rmtree(self.folder)


class Schema:
    """The place of one store."""

    def __init__(self, server, name):
        self.server, self.name = server, name

    def toml(self, **login):
        return (
            f'[store]\nurl = "{self.server.url(self.name, **login)}"\npassword_file = "{self.server.password_file}"\n'
        )

    def sql(self, statement):
        return self.server.sql(statement, self.name)

    def connect(self):
        """A transaction, for the length of a `with` block."""
        return psycopg.connect(self.server.url(self.name), password=PASSWORD)

    def rows(self, statement, values=()):
        """Each as a dict. `?` marks the values."""
        with psycopg.connect(self.server.url(self.name), password=PASSWORD, row_factory=dict_row) as db:
            return db.execute(statement.replace("%", "%%").replace("?", "%s"), values).fetchall()
