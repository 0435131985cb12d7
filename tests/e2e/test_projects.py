"""Settings and caps that differ by project."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from sidecar.demo.model import calls
from sidecar.demo.tools import write
from tests.e2e.test_spend import PRICES, costing
from tests.support.dsh import denied, stop_message
from tests.support.waiting import program


def git(folder, *args):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    subprocess.run([program("git"), "-C", folder, *identity, *args], check=True, capture_output=True)


def repository(folder):
    folder.mkdir()
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    return folder.resolve()


def test_two_dsh_processes_each_go_by_their_projects_override_as_it_changes(guard, dsh, model, tmp_path):
    shop, blog = repository(tmp_path / "shop"), repository(tmp_path / "blog")
    sessions = {folder: dsh.sdk(cwd=str(folder)).start_session() for folder in (shop, blog)}

    def configure(shop_files, blog_files):
        guard.configure(
            f'[[override]]\nproject = "{shop}"\nbudget.max_files = {shop_files}\non_failure = "deny"\n'
            f'[[override]]\nproject = "{blog}"\nbudget.max_files = {blog_files}\n'
        )

    def written(prefix):
        def run(folder):
            writes = calls(*(write(f"{prefix}{n}") for n in range(4)))
            return denied(sessions[folder].run(model.script(f"{prefix} {folder.name}", [writes]))).count(False)

        return list(ThreadPoolExecutor().map(run, sessions))

    configure(1, 3)
    assert written("a") == [1, 3]
    configure(2, 1)
    assert written("b") == [2, 1]
    guard.stop()
    assert written("c") == [0, 4]


def test_a_subfolder_and_a_worktree_are_under_the_projects_cap(guard, dsh, model, tmp_path):
    shop = repository(tmp_path / "shop")
    (shop / "src").mkdir()
    git(shop, "worktree", "add", tmp_path / "branch")
    guard.configure(f'{PRICES}[[override]]\nproject = "{shop}"\nspend.max_usd_per_project_day = 1')

    dsh.sdk(cwd=str(shop / "src")).run(model.script("spend", [costing(100)]))
    assert "this project today" in stop_message(dsh.sdk(cwd=str(tmp_path / "branch")).run("go on"))
    assert [turn["project"] for turn in guard.turns(2)] == [str(shop)] * 2
