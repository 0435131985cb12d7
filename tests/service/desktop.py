"""A user whose service manager is the stand-in."""

import json
import os
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.sidecar import Sidecar
from tests.support.waiting import listening

FILES = {
    "systemctl": ".config/systemd/user/dsh-sidecar.service",
    "launchctl": "Library/LaunchAgents/dsh-sidecar.plist",
}
AWKWARD = 'o\'brien 100%h $HOME ${X} "q" <&> \\n 中文'


def lay_stand_in(folder, program):
    folder.mkdir(exist_ok=True)
    script = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in.py")), program])
    (folder / program).write_text(f'#!/bin/sh\nexec {script} "$@"\n')
    (folder / program).chmod(0o755)
    return folder / program


class Desktop(Sidecar):
    """A user whose PATH holds one stand-in and nothing else, so that no real service manager is reached."""

    def __init__(self, folder, program, name=AWKWARD):
        super().__init__(folder / name)
        self.user, self.program = folder / name, program
        self.file = self.user / FILES[program]
        self.stand_in = lay_stand_in(folder / "bin", program)
        self.env = {key: value for key, value in self.env.items() if not key.startswith("XDG_")}
        self.env |= {"HOME": str(self.user), "PATH": str(self.stand_in.parent)}

    def changes(self):
        calls = [json.loads(line) for line in (self.user / "calls").read_text().splitlines()]
        return [" ".join(call) for call in calls if not {"show", "print"} & set(call)]

    def __exit__(self, *exception):
        super().__exit__()
        if listening(self.port):
            with suppress(FileNotFoundError):
                os.kill(int((self.user / "pid").read_text()), signal.SIGKILL)
