"""A mod or hook that an earlier release installed, under today's daemon."""

import pytest

from tests.harnesses.checks import failures
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.model import Step
from tests.harnesses.test_outages import charged
from tests.releases.release import WITH_GATEWAY
from tests.support.sidecar import PATIENT


@pytest.mark.parametrize("release", WITH_GATEWAY, ids=str)
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_what_a_release_installed_still_guards_and_doctor_says_to_renew_it(sidecar, folder, name, release):
    packages = release.unpack_packages(folder / "release")
    with DRIVERS[name](sidecar) as agent:
        sidecar.configure(f"[budget]\nmax_files = 1\n{PATIENT}")
        sidecar.cli("install", "--harness", name, "--trust", cwd=packages)
        sidecar.start()
        steps = agent.writes(3)
        steps[2].before = sidecar.kill

        run = agent.run([*steps, Step("done")])

        assert agent.files() == ["0.txt", "2.txt"]
        assert run.stderr.count("dsh-sidecar is not guarding") == 1
        turn = charged(sidecar.start(), agent)
        assert (turn["toolCalls"], turn["blocked"], turn["unchecked"]) == (2, 1, 1)
        assert "that this command ships" in failures(sidecar)
        agent.install()
        assert failures(sidecar) == ""
