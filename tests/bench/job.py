"""`sidecar exec` with no daemon and no install, against a bare `dsh headless`, each for one model step."""

import statistics
import subprocess
import time

from sidecar.demo.model import Reply, ScriptedModel
from sidecar.demo.throwaway import QUIET_PATCH
from tests.bench.lab import Lab, check
from tests.support.dsh import DSH, Dsh
from tests.support.sidecar import Sidecar
from tests.support.waiting import has_ended, until

ROUNDS = 5


def main():
    with Lab() as lab, ScriptedModel() as model:
        sidecar = Sidecar(lab.folder)
        dsh = Dsh(sidecar.dsh_home, lab.folder / "workspace", model)

        def seconds_for(*wrapper):
            command = [*wrapper, DSH, "headless", "--patch", QUIET_PATCH, model.script("answer", [Reply("Done.")])]
            options = {"cwd": dsh.workspace, "env": sidecar.env | dsh.env, "stdin": subprocess.DEVNULL}
            began = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, **options)
            took = time.perf_counter() - began
            assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
            if wrapper:
                until(lambda: has_ended(int((sidecar.home / "daemon.lock").read_text())), "the job's daemon to end")
            return took

        _warm_up, *pairs = [(seconds_for(*sidecar.command, "exec", "--"), seconds_for()) for _ in range(1 + ROUNDS)]
        assert len(sidecar.turns()) == 1 + ROUNDS
    own, bare = map(statistics.median, zip(*pairs, strict=True))
    check(f"the job ({own:.2f} s) against dsh alone ({bare:.2f} s)", own / bare, "<=", 1.5)
