"""Stands in for `systemctl --user` or `launchctl`. It logs each call, and really starts what the file describes."""

import json
import os
import plistlib
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

HOME = Path(os.environ["HOME"])
PID = HOME / "pid"


def running():
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        return psutil.Process(int(PID.read_text())).status() != psutil.STATUS_ZOMBIE
    return False


def stop():
    if running():
        os.kill(int(PID.read_text()), signal.SIGTERM)


def start(command, environment, log):
    with log.open("ab") as output:
        daemon = subprocess.Popen(
            command, env={"HOME": str(HOME)} | environment, cwd=HOME, stdout=output, stderr=output
        )
    PID.write_text(str(daemon.pid))


def unit_words(unit, key):
    words = re.findall(r'"((?:\\.|[^"\\])*)"', " ".join(re.findall(rf"(?m)^{key}=(.*)", unit)))
    return [re.sub(r"%(.)", r"\1", re.sub(r"\\(.)", r"\1", word)) for word in words]


def systemctl(user, verb, *rest):
    assert user == "--user"
    if verb == "show":
        print("active" if running() else "inactive")
    if verb in ("restart", "disable"):
        stop()
        while running():
            pass
    if verb == "restart":
        unit = (HOME / ".config/systemd/user" / rest[0]).read_text()
        command = [re.sub(r"\$(.)", r"\1", word) for word in unit_words(unit, "ExecStart")]
        start(command, dict(word.split("=", 1) for word in unit_words(unit, "Environment")), HOME / "journal")


def launchctl(verb, target, file=None):
    if verb in ("print", "bootout") and not running():
        sys.exit("Could not find service")
    if verb == "print":
        print(f"{target} = {{\n\tstate = running\n}}")
    if verb == "bootout":
        stop()
    if verb == "bootstrap":
        if running():
            sys.exit("Bootstrap failed: 5: Input/output error")
        job = plistlib.loads(Path(file).read_bytes())
        start(job["ProgramArguments"], job["EnvironmentVariables"], Path(job["StandardOutPath"]))


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    with (HOME / "calls").open("a") as calls:
        print(json.dumps(arguments), file=calls)
    if os.environ.get("REFUSE") in arguments:
        sys.exit("Failed to connect to bus")
    {"systemctl": systemctl, "launchctl": launchctl}[name](*arguments)
