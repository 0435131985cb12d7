"""`sidecar setup` and `uninstall --all` with the real harnesses, and the work that its settings leave alone."""

from contextlib import ExitStack
from itertools import pairwise

from tests.harnesses.drivers import DRIVERS
from tests.harnesses.model import Step
from tests.service.desktop import lay_stand_in
from tests.support.repository import git, make_files
from tests.support.sidecar import PATIENT
from tests.support.waiting import listening, until

SLOW_AFTER_2S = '[guards]\nslow_learn_ms = "1s"\nslow_block_ms = "2s"\n'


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


def test_after_setup_good_work_meets_no_denial_or_question_and_a_runaway_stops_at_100_files(agent):
    def shell(*commands):
        return [Step(calls=[agent.shell(command)]) for command in commands]

    def writes(names, at_once):
        return [Step(calls=[*map(agent.write, names[n : n + at_once])]) for n in range(0, len(names), at_once)]

    sidecar, root, commit = agent.sidecar, agent.workspace, ("-c", "user.name=a", "-c", "user.email=a@b", "commit")
    make_files(root, *(f"old/{n}.py" for n in range(30)), *(f"src/{n}.py" for n in range(80)))
    (root / ".gitignore").write_text("node_modules/\n*.log\n")
    (root / "format.sh").write_text('for f in src/*.py; do echo "# formatted" >> "$f"; done')
    (root / "install.sh").write_text("mkdir -p app/node_modules/p; cd app/node_modules/p; touch $(seq 300)")
    (root / "test.sh").write_text("sleep 2.2; grep -q fixed fix.py")
    (root / "build.sh").write_text("echo compiled >> build.log; wc -l build.log")
    for command in (("init", "-b", "main"), ("add", "."), (*commit, "-m", "first"), ("switch", "-c", "other")):
        git(root, *command)
    make_files(root, *(f"other/{n}.py" for n in range(120)))
    for command in (("add", "."), (*commit, "-m", "second"), ("switch", "main")):
        git(root, *command)
    sidecar.configure(SLOW_AFTER_2S + PATIENT)
    sidecar.cli("setup", "--yes", "--no-service")
    sidecar.start()
    versions = ["x", *(f"version {n}" for n in range(40))]
    prompts = [
        [*shell("git switch other", "git switch main", "sh format.sh"), *writes(["fix.py"], 1)],
        [
            *writes([f"feature{n}.py" for n in range(20)], 5),
            *(Step(calls=[agent.rewrite("feature0.py", *texts)]) for texts in pairwise(versions)),
            *shell("git mv old new", "mkdir -p app/src && touch app/package.json app/src/main.js", "sh install.sh"),
            Step(calls=[agent.patient_shell("sh test.sh")]),
            *shell("echo fixed > fix.py"),
            Step(calls=[agent.patient_shell("sh test.sh")]),
            *shell(*["sleep 0.1; sh build.sh"] * 6),
        ],
    ]

    for steps in prompts:
        run = agent.run([*steps, Step("done")])
        assert (run.returncode, run.stdout.strip(), agent.model.left()) == (0, "done", 0), run.stderr

    assert [turn["blocked"] for turn in sidecar.turns(2)] == [0, 0], sidecar.cli("decisions").stdout
    assert {decision["command"] for decision in sidecar.decisions()} <= {"notice"}
    assert "version 39" in (root / "feature0.py").read_text()
    assert [len(list(root.glob(files))) for files in ("feature*", "new/*", "app/node_modules/p/*")] == [20, 30, 300]
    assert "formatted" in (root / "src/79.py").read_text()
    assert (root / "build.log").read_text().count("compiled") == 6

    agent.run([*writes([f"{n}.txt" for n in range(150)], 10), Step("done")])

    assert len(agent.files()) == 100
    sidecar.stop()
    sidecar.cli("uninstall", "--purge", "--yes")
    assert list(sidecar.home.iterdir()) == [sidecar.paths.settings], "DATA_NAMES lacks something"
