"""`install`, `doctor` and `uninstall`."""

from sidecar.harnesses import TRAITS
from tests.harnesses.checks import failures, guard
from tests.harnesses.drivers import DRIVERS
from tests.harnesses.model import Step


def test_each_harness_in_the_registry_has_a_driver_and_lacks_nothing_that_it_can_do():
    assert list(DRIVERS) == list(TRAITS)
    assert not any(traits.lacks & traits.abilities for traits in TRAITS.values())


def test_a_harness_is_guarded_from_install_to_uninstall_and_each_can_run_twice(agent):
    def contents(files):
        return {file: file.read_bytes() for file in files if file.is_file()}

    before = contents(agent.config_folder.rglob("*"))
    sidecar = guard(agent, "[budget]\nmax_files = 1")
    agent.install()
    assert failures(sidecar) == ""
    agent.run([*agent.writes(2, "a"), Step("done")])
    assert agent.files() == ["a0.txt"]

    for _ in range(2):
        sidecar.cli("uninstall", "--harness", agent.name)

    assert contents(before) == before
    run = agent.run([*agent.writes(2, "b"), Step("done")])
    assert (run.returncode, len(agent.files()), len(sidecar.turns(1))) == (0, 3, 1)
    assert "dsh-sidecar" not in run.stderr
