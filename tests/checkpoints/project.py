"""A folder in which a test plays both the agent, whose calls get checkpoints, and the person, whose edits do not."""

import os
import stat
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from sidecar.host.workspace.checkpoints import Checkpoints, Prompt, review
from sidecar.host.workspace.checkpoints.undo import Request, carry_out
from sidecar.protocol.checkpoints import CheckpointSettings

GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
GIT |= {f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Project:
    def __init__(self, folder, name="project", **limits):
        self.root, self.data, self.limits = folder / name, folder / "data", CheckpointSettings(**limits)
        self.root.mkdir(parents=True)
        self._numbers = count(1)

    @property
    def checkpoints(self):
        return Checkpoints(self.data, self.root, self.limits, timeout_s=120)

    def sh(self, script):
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=os.environ | GIT, capture_output=True)
        assert not done.returncode, done.stderr
        return done.stdout.decode()

    def begin(self, session="session-1", pid=None):
        prompt = Prompt(f"{self.root.name} {next(self._numbers)}", session, "dsh", pid or os.getpid())
        self.checkpoints.begin_prompt(prompt)
        return prompt

    @contextmanager
    def call(self, prompt, files=None):
        call = f"call-{next(self._numbers)}"
        assert self.checkpoints.before(prompt, call, files).ok
        yield call
        assert self.checkpoints.after(prompt, call).ok

    def agent(self, *scripts):
        """Runs a whole prompt with one command for each script."""
        prompt = self.begin()
        for script in scripts:
            with self.call(prompt):
                self.sh(script)
        self.checkpoints.end_prompt(prompt)
        return prompt

    def recorded(self, prompt):
        return review.find(self.data, self.root, prompt.id, self.limits)

    def restore(self, kind, prompt, **request):
        return carry_out(self.recorded(prompt), Request(kind, **request))

    def state(self, folder=""):
        """Each path's mode and content, without what is in a .git below the folder."""
        top, found = self.root / folder, {}
        for parent, folders, files in os.walk(top):
            folders[:] = [name for name in folders if name != ".git"]
            for path in (Path(parent, name) for name in folders + files):
                mode = path.lstat().st_mode
                content = path.readlink() if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
                found[os.fsencode(path.relative_to(top))] = mode, content
        return found
