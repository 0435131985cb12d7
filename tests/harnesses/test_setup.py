"""`sidecar setup` and `uninstall --all` with the real harnesses, and the work that its settings leave alone."""

from contextlib import ExitStack

from tests.harnesses.drivers import DRIVERS
from tests.service.desktop import lay_stand_in
from tests.support.waiting import listening, until


def test_setup_ends_in_a_passing_doctor_and_uninstall_leaves_each_harness_as_it_was(sidecar):
    def contents():
        named = (agent.config_folder / name for agent in agents for name in agent.settings_files)
        return {path: path.is_file() and path.read_bytes() for path in named if path.exists()}

    with ExitStack() as stack:
        agents = [stack.enter_context(driver(sidecar)) for driver in reversed(DRIVERS.values())]
        lay_stand_in(sidecar.user_home / "bin", "systemctl")
        before = contents()

        printed = sidecar.cli("setup", input="y\n", env={"COLUMNS": "300"}).stdout

        plan = printed.partition("Go ahead?")[0]
        assert all(str(agent.config_folder) in plan for agent in agents)
        assert "record your trust" in plan
        assert printed.count("ok    round_trip") == len(DRIVERS)
        assert {finding["status"] for finding in sidecar.json("doctor")} == {"ok"}
        installed = contents()
        sidecar.cli("setup", "--yes")
        assert contents() == installed != before

        sidecar.cli("uninstall", "--all")

        assert contents() == before
        until(lambda: not listening(sidecar.port))
        assert sidecar.paths.store.exists()
        sidecar.cli("uninstall", "--purge", input="yes\n")
        assert list(sidecar.home.iterdir()) == [sidecar.paths.settings]
