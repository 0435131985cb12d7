import getpass
import subprocess

from tests.support.waiting import free_port, listening, program, until

PASSWORD = "a-password-for-tests"


class Mosquitto:
    """The system's Mosquitto on loopback, with a password for each login."""

    def __init__(self, folder, logins=("sidecar",), extra=""):
        self.binary = program("mosquitto")
        self.folder, self.port, self.process = folder, free_port(), None
        self.url, self.ca_file = f"mqtt://127.0.0.1:{self.port}", ""
        folder.mkdir(parents=True, exist_ok=True)
        self.password_file = folder / "password"
        self.password_file.write_text(PASSWORD)
        passwords = folder / "passwd"
        passwords.touch(0o600)
        for login in logins:
            subprocess.run([program("mosquitto_passwd"), "-b", passwords, login, PASSWORD], check=True)
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npassword_file {passwords}\nallow_anonymous false\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{extra}"
        )

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([self.binary, "-c", self.folder / "mosquitto.conf"], stdout=log, stderr=log)
        until(lambda: listening(self.port), "Mosquitto", process=self.process, log=self.folder / "log")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
