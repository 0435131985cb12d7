import subprocess
from typing import get_args

import pytest

from policies.traits import Traits
from sidecar.errors import SidecarError
from sidecar.harnesses import TRAITS
from sidecar.host.workspace.projects import project_of
from sidecar.settings import parse, parse_value
from sidecar.settings.overrides import HarnessName

DSH = Traits("dsh")
FILE = """
budget.max_files = 20
guards.retry_gate = 3
spend.max_usd_per_host_day = 5

[[override]]
project = "/code/*"
budget.max_files = 30
budget.max_mutations = 31

[[override]]
project = "/code/shop/"
host = "ci-*"
on_failure = "deny"
budget.max_files = 40
spend.max_usd_per_project_day = 2

[[override]]
harness = "codex"
mode = "observe"
"""


def test_later_layers_win_and_each_value_names_its_source():
    settings = parse(FILE)
    codex = Traits("codex", defaults={"guards.retry_gate": 9, "guards.step_gate": 9, "budget.max_mutations": 9})

    own = settings.resolve("ci-1", codex, "/code/shop", {"budget.max_bytes": 7})

    budget, guards = own.tables["budget"], own.tables["guards"]
    assert (budget.max_files, budget.max_mutations, budget.max_bytes) == (40, 31, 7)
    assert (guards.retry_gate, guards.step_gate, own.mode, own.bridge.on_failure) == (3, 9, "observe", "deny")
    assert own.sources["budget.max_files"] == 'override 2 (project = "/code/shop/", host = "ci-*")'
    assert own.sources.keys() - own.overridden == {"guards.step_gate"}
    assert settings.resolve("ann", DSH, "/code/shop").tables["budget"].max_files == 30


def test_the_same_matches_give_the_same_object():
    settings = parse(FILE)
    assert settings.resolve("ann", DSH, "/code/a") is settings.resolve("bob", DSH, "/code/b")
    assert settings.resolve("ann", DSH, "/other") is settings.resolve("ann", DSH, "") is settings


@pytest.mark.parametrize(
    ("pattern", "host", "project", "matches"),
    [
        ("~/code/shop", "sidecar", "HOME/code/shop", True),
        ("~/code/shop/", "sidecar", "HOME/code/shop/vendor/lib", True),
        ("~/code/shop", "sidecar", "HOME/code/shopping", False),
        ("~/code/shop", "sidecar", "/home/ann/code/shop", False),
        ("~/code/shop", "ann", "/home/ann/code/shop", True),
        ("~/code/shop", "ann", "/Users/ann/code/shop", True),
        ("~/code/shop", "ann", "C:\\Users\\Ann\\code\\shop", True),
        ("~/link/s*", "sidecar", "HOME/code/shop", True),
        ("~/link/s*", "ann", "HOME/code/shop", False),
        ("**/shop", "ann", "/srv/a/b/shop", True),
        ("/srv/*/shop", "ann", "/srv/a/b/shop", False),
        ("/srv/[old] shop", "ann", "/srv/[old] shop", True),
        ("D:\\Code\\shop", "ann", "d:/code/Shop", True),
        ("/srv/shop", "ann", "/srv/shop/../bank", False),
    ],
)
def test_a_project_is_matched_by_path_or_glob(pattern, host, project, matches, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "link").symlink_to(tmp_path / "code")
    settings = parse(f"[[override]]\nproject = '{pattern}'\nmode = 'observe'")
    assert (settings.resolve(host, DSH, project.replace("HOME", str(tmp_path))).mode == "observe") == matches


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('host = "a"\nbudget.max_file = 3', '(host = "a"): budget.max_file = 3 is not a known key (did you mean'),
        ('host = "a"\nbudget.max_files = 0', "use a whole number from 1"),
        ('projects = "/a"\nmode = "observe"', "did you mean project?"),
        ('project = "shop"\nmode = "observe"', "has to begin with"),
        ('harness = "claude"\nmode = "observe"', '"claude-code"'),
        ('mode = "observe"', "matches on nothing"),
        ('host = "a"\n[budget]\nmax_files = 3', "sets nothing"),
        ('host = "a"\nspend.max_usd_per_day = 3', "shared by everyone"),
        ('host = "a"\nspend.enabled = false', "cannot be overridden"),
        ('host = "a"\nnotify.urls = ["ntfy://hunter2"]', "cannot be overridden"),
        ('host = "a"\nnotify.url = "ntfy://hunter2"', "(hidden)"),
        ('host = "a"\nbroker.port = 1', "broker = {...} is not a known key"),
        ('host = "a"\nbridge.deadline_ms = 50', "bridge.deadline_ms = 50 is not a known key"),
        ('host = "a"\nguards.slow_block_ms = 5', "guards: "),
    ],
)
def test_a_mistake_is_refused_with_the_number_of_its_override(table, message):
    with pytest.raises(SidecarError, match=r"^sidecar\.toml: override 2") as refused:
        parse(f'[[override]]\nhost = "b"\nmode = "observe"\n[[override]]\n{table}')
    assert message in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_overrides_that_are_invalid_together_are_refused_only_if_they_can_meet():
    pair = "[[override]]\n{}\nguards.slow_block_ms = 40000\n[[override]]\n{}\nguards.slow_learn_ms = 50000"
    parse(pair.format('project = "/a"', 'project = "/b"'))
    with pytest.raises(SidecarError, match=r"override 1 .* and override 2 .* can both match"):
        parse(pair.format('project = "/a"', 'host = "b"'))


def test_a_job_s_value_that_does_not_fit_its_project_is_left_out():
    settings = parse('[[override]]\nproject = "/a"\nguards.slow_block_ms = 40000')
    guards = settings.resolve("ann", DSH, "/a", {"guards.slow_learn_ms": 50000, "guards.retry_gate": 1}).tables[
        "guards"
    ]
    assert (guards.slow_learn_ms, guards.slow_block_ms, guards.retry_gate) == (30000, 40000, 1)


@pytest.mark.parametrize(
    "values",
    [{"mode": "observe"}, {"on_failure": "allow"}, {"budget.enabled": False}, {"spend.max_usd_per_host_day": 6}],
)
def test_only_the_operator_s_job_may_lift_guards_or_wider_caps(values):
    settings = parse(FILE)
    settings.check_job(values, operator=True)
    with pytest.raises(SidecarError, match="the daemon's own login"):
        settings.check_job(values, operator=False)


def test_any_job_may_set_its_own_cap_and_lower_others():
    settings = parse(FILE)
    values = {"spend.max_usd_per_job": 900, "spend.max_usd_per_host_day": 1, "spend.max_usd_per_project_day": 3}
    settings.check_job(values, operator=False)
    spend = settings.resolve("ci-1", DSH, "/code/shop", values).tables["spend"]
    assert (spend.max_usd_per_job, spend.max_usd_per_host_day, spend.max_usd_per_project_day) == (900, 1, 2)
    for bad in ({"spend.max_usd_per_day": 1}, {"budget.max_files": 0}, {"host": "a"}, {"a.b.c": 1}, {"budget": 1}):
        with pytest.raises(SidecarError):
            settings.check_job(bad, operator=True)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("budget.max_files", "60", 60),
        ("budget.shell", "false", False),
        ("mode", "observe", "observe"),
        ("continue.text", "12", "12"),
        ("notify.on", "cap", ["cap"]),
        ("notify.on", '["cap", "stop"]', ["cap", "stop"]),
        ('prices.models."v4.1"', "{input = 1, output = 2}", {"input": 1, "output": 2}),
    ],
)
def test_typed_values_take_the_type_of_their_key(key, text, value):
    assert parse_value(key, text) == value


def test_every_harness_can_be_matched():
    assert set(TRAITS) <= set(get_args(HarnessName))


def test_a_project_is_the_enclosing_repository_with_its_worktrees(tmp_path):
    repo, plain = tmp_path / "repo", tmp_path / "plain"
    for folder in (repo / "src", plain):
        folder.mkdir(parents=True)
    (tmp_path / "link").symlink_to(repo / "src")
    for command in ("init", "-c user.name=a -c user.email=a@b commit --allow-empty -m a", "worktree add ../tree"):
        subprocess.run(["git", *command.split()], cwd=repo, check=True, capture_output=True)

    assert {project_of(tmp_path / name) for name in ("repo", "repo/src", "link", "tree", "tree/new")} == {str(repo)}
    assert project_of(plain) == str(plain)

    (plain / ".git").write_bytes((tmp_path / "tree/.git").read_bytes())
    assert project_of(plain) == str(plain), "a copy of a worktree's file"
    forged = plain / "worktrees/own"
    forged.mkdir(parents=True)
    for file, line in {forged / "commondir": repo / ".git", forged / "gitdir": plain / ".git"}.items():
        file.write_text(f"{line}\n")
    (plain / ".git").write_text(f"gitdir: {forged}\n")
    assert project_of(plain) == str(plain), "a worktree that the repository does not list"
