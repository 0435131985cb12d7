"""Three NATS nodes on loopback, with config/nats as shipped but for folders and addresses."""

import asyncio
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from sidecar.bus.client import BusError, connect
from sidecar.bus.login import Login
from tests.support.certificates import issue
from tests.support.mosquitto import PASSWORD
from tests.support.waiting import free_port, program, until

SHIPPED = Path(__file__).parents[2] / "config/nats"


class Cluster:
    """It stands wherever a `Mosquitto` does. Without `tls`, MQTT is plain, so that a relay can read it."""

    def __init__(self, folder, *, tls=True):
        self.folder, self.tls = folder, tls
        issue(folder)
        self.ca_file, self.password_file = folder / "ca.pem" if tls else "", folder / "password"
        self.password_file.write_text(PASSWORD)
        (folder / "users.conf").write_text((SHIPPED / "users.conf").read_text())
        self.nodes = [Node(self, f"node{n}") for n in (1, 2, 3)]
        self.url, self.port = ",".join(node.url for node in self.nodes), self.nodes[0].port

    def login(self, name="sidecar", url=None):
        return Login(url or self.url, name, PASSWORD, "dsh", self.ca_file.read_text() if self.tls else "")

    def __enter__(self):
        try:
            for node in self.nodes:
                node.launch()
            for node in self.nodes:
                node.wait_until_it_serves()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for node in self.nodes:
            node.kill()


class Node:
    def __init__(self, cluster, name):
        self.cluster, self.name, self.process = cluster, name, None
        self.port, self.route_port, self.log = free_port(), free_port(), cluster.folder / f"{name}.log"
        self.url = f"mqtts://localhost:{self.port}" if cluster.tls else f"mqtt://127.0.0.1:{self.port}"

    def launch(self):
        folder, settings = self.cluster.folder, (SHIPPED / "node.conf").read_text()
        places = {"/etc/nats/dsh": folder, "/var/lib/nats": folder / self.name, ":4222": ":-1"}
        places |= {"0.0.0.0:8883": f"127.0.0.1:{self.port}", "0.0.0.0:6222": f"127.0.0.1:{self.route_port}"}
        places |= {f"{node.name}:6222": f"localhost:{node.route_port}" for node in self.cluster.nodes}
        for shipped, here in places.items():
            settings = settings.replace(shipped, str(here))
        if not self.cluster.tls:
            settings = re.sub(r"(?s)  tls \{.*?\}\n", "", settings)
        (file := folder / f"{self.name}.conf").write_text(settings)
        env = {"NODE_NAME": self.name} | {f"{name}_PASSWORD": f'"{PASSWORD}"' for name in ("SIDECAR", "ALICE", "BOB")}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([program("nats-server"), "-c", file], env=env, stdout=log, stderr=log)

    def wait_until_it_serves(self):
        """A node listens well before the cluster has a leader for MQTT's sessions."""

        async def serves():
            with suppress(BusError):
                async with connect(self.cluster.login(url=self.url), print):
                    return True
            await asyncio.sleep(0.2)
            return False

        until(lambda: asyncio.run(serves()), self.name, process=self.process, log=self.log)

    def start(self):
        self.launch()
        self.wait_until_it_serves()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
