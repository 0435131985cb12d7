import os
import time

from sidecar.host.workspace.checkpoints.prune import DAY_S, disk_use, prune
from sidecar.host.workspace.checkpoints.records import MB
from sidecar.host.workspace.checkpoints.store import Store
from tests.checkpoints.project import Project
from tests.support.waiting import until


def age(project, days):
    then = time.time() - days * DAY_S
    folder = project.checkpoints.store.folder
    for file in (folder / "activity", *folder.glob("prompts/*")):
        os.utime(file, (then, then))


def test_the_oldest_prompts_of_all_projects_go_to_keep_the_limit_and_the_latest_can_be_undone(tmp_path):
    projects, prompts = [Project(tmp_path, name, max_disk_mb=4) for name in "ab"], []
    for number in range(24):
        project = projects[number % 2]
        before = project.state()
        prompts.append(project.agent("head -c 400000 /dev/urandom > file"))
        assert sum(map(disk_use, Store.all(project.data))) <= 4 * MB

    assert not project.recorded(prompts[1])
    assert projects[0].recorded(prompts[-2])
    project.restore("undo", prompts[-1])
    assert project.state() == before


def test_old_prompts_and_their_content_go_and_so_does_a_project_that_is_no_longer_used(tmp_path):
    used, unused = Project(tmp_path, "used"), Project(tmp_path, "unused")
    unused.agent("echo 1 > file")
    old = used.agent("head -c 900000 /dev/urandom > file", "echo kept > file")
    recent = used.begin()
    age(used, 15)
    age(unused, 15)
    with used.call(recent):
        used.sh("rm file")
    used.checkpoints.end_prompt(recent)

    assert prune(used.data, used.limits) < 200_000

    assert [store.root for store in Store.all(used.data)] == [used.root]
    assert not used.recorded(old)
    used.restore("undo", recent)
    assert used.sh("cat file") == "kept\n"


def test_the_daemon_deletes_old_checkpoints_though_no_agent_runs(sidecar, tmp_path):
    project = Project(tmp_path)
    project.data = sidecar.paths.data
    project.agent("echo secret > .env")
    age(project, 15)
    assert Store.all(project.data)

    sidecar.start()

    until(lambda: not Store.all(project.data), "the checkpoints to go")
