"""The budget, the engine and real git, with each of the two programs that answer `inspect`."""

import json
import shutil
import subprocess

import msgspec
import pytest
from msgspec.structs import replace

from policies.touched import Found
from sidecar.demo.tools import bash, write
from sidecar.engine.core import Batch
from sidecar.host.workspace import git_files
from tests.support.dsh import ROOT
from tests.support.repository import git, make_files, make_repository
from tests.support.rig import Answer

NODE = shutil.which("node")
INSPECT = f"""
import {{ inspect }} from {json.dumps((ROOT / "bridge/src/inspect.js").as_uri())}
console.log(JSON.stringify(await inspect(...JSON.parse(process.argv[1]))))
"""


def in_node(paths, timeout_ms):
    command = [NODE, "--input-type=module", "-e", INSPECT, json.dumps([paths, timeout_ms])]
    answer = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return git_files.Inspected(msgspec.convert(answer["found"], list[Found]), answer.get("uncounted", False))


class Agent:
    """A session in a real folder, whose bridge can inspect."""

    def __init__(self, rig, root, inspect):
        self.rig, self.root, self.inspect, self.looks, self.timeout_ms = rig, root, inspect, 0, 60_000
        self.session = rig.session(workspace=str(root), abilities=["deny", "notice", "inspect"])

    def ask(self, question):
        rig = self.rig
        judgement = rig.run(rig.engine.decide([Batch("sidecar", "sidecar/bridge", [question])], ()))
        rig.run(rig.store.commit(judgement.changes))
        return judgement.verdicts["sidecar/bridge"][0].commands()[-1]

    def call(self, use):
        question = self.session.question(use)
        verdict = self.ask(question)
        if verdict.command == "inspect":
            self.looks += 1
            verdict = self.ask(replace(question, **self.inspect(verdict.paths, self.timeout_ms)._asdict()))
        return self.session.finish(Answer(verdict.command, verdict.text, [], call=question.call, remedy=verdict.remedy))

    def fill(self):
        assert not any(self.call(write(f"f{n}")).denied for n in range(12))


@pytest.fixture(params=[git_files.inspect, in_node], ids=["python", "node"])
def agent(request, rig, tmp_path):
    return Agent(rig, make_repository(tmp_path / "repo"), request.param)


def test_a_removal_move_or_copy_counts_the_files_in_a_folder(agent, tmp_path):
    make_files(tmp_path, *(f"template/{n}" for n in range(20)))
    reach = {
        "rm -rf a b c d e": 349,
        "git rm -r .": 350,
        "cd a && rm -r sub ../a": 70,
        "mv a z": 70,
        "mv a b": 70,
        "mv a dist": 70,
        "cp -r a z": 70,
        "cp -r a/. .": 70,
        "cp -r ../template z": 20,
    }
    for command, files in reach.items():
        assert f"files would reach {files}/12" in agent.call(bash(command)).text, command
    assert "larger than a whole budget" in (denial := agent.call(bash("rm -rf a"))).text
    assert "`sidecar allow root --files 58`" in denial.remedy and "sidecar allow" not in denial.text


def test_a_folder_past_the_length_of_a_listing_is_counted_in_full(agent):
    make_files(agent.root, *(f"a/more/{n}" for n in range(1200)))
    git(agent.root, "add", ".")
    assert "files would reach 1340/12" in agent.call(bash("rm -r a b")).text


def test_at_the_limit_what_git_ignores_is_free(agent):
    agent.fill()
    free = ["rm -rf node_modules", "rm -rf dist", "make > build.log", "cp -r a dist", "cp -r a node_modules"]
    assert [command for command in free if agent.call(bash(command)).denied] == []
    assert not agent.call(write("dist/app.js", "x" * 300_000)).denied
    assert agent.call(bash("rm -rf node_modules a/sub/0.py")).denied
    assert agent.call(bash("cp -r node_modules vendor")).denied


def test_at_the_limit_the_prompt_can_remove_what_it_made_and_nothing_older(agent):
    make_files(agent.root, "made/1", "made/2")
    agent.fill()
    agent.rig.now += 3_600_000
    assert not agent.call(bash("rm -rf made")).denied
    make_files(agent.root, "made/3")
    git(agent.root, "add", "made/3")
    assert "files would reach 13/12" in agent.call(bash("rm -rf made")).text
    agent.session.end().prompt()
    agent.fill()
    assert "files would reach 15/12" in agent.call(bash("rm -rf made")).text


def test_plain_writes_need_no_look_until_the_limit_and_ignored_ones_are_then_given_back(agent):
    agent.rig.configure("[budget]\nmax_files = 4\nmax_mutations = 4\nmax_bytes = 40")
    uses = [write("a.log", "x" * 10), write("dist/b", "x" * 10), write("one", "x" * 10), write("two", "x" * 10)]
    assert not any(agent.call(use).denied for use in uses) and agent.looks == 0
    agent.rig.restart()
    assert [agent.call(write(name, "x" * 10)).denied for name in ("three", "four", "five")] == [False, False, True]


def test_a_new_rule_in_gitignore_frees_no_tracked_file(agent):
    (agent.root / ".gitignore").write_text("a/\n*.py\n")
    assert "files would reach 70/12" in agent.call(bash("rm -rf a")).text
    agent.fill()
    assert agent.call(write("a/sub/0.py")).denied


def test_nothing_that_the_repository_names_is_run(agent, tmp_path):
    hook = agent.root / ".git/hooks/post-index-change"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    git(agent.root, "config", "core.fsmonitor", str(hook))
    assert agent.call(bash("rm -rf a")).denied and not (tmp_path / "ran").exists()
    git(agent.root, "status")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("fault", ["exit 1", "exit 128", "exec /bin/sleep 60"])
def test_with_git_broken_or_too_slow_the_files_on_disk_are_charged_and_the_call_is_marked(
    agent, tmp_path, monkeypatch, fault
):
    (tmp_path / "git").write_text(f"#!/bin/sh\n{fault}\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    agent.timeout_ms = 1500
    assert "files would reach 70/12" in agent.call(bash("rm -rf a")).text
    [(policy, text, _)] = agent.rig.decisions("skip")
    assert policy == "budget" and "did not count the files at a" in text


@pytest.mark.parametrize("lacking", ["repository", "program"])
def test_with_no_git_a_folder_is_one_file(agent, monkeypatch, lacking):
    if lacking == "program":
        monkeypatch.setenv("PATH", str(agent.root))
    else:
        shutil.rmtree(agent.root / ".git")
    assert not agent.call(bash("rm -rf a b c d e")).denied
    assert "files would reach 13/12" in agent.call(bash("rm -rf node_modules 1 2 3 4 5 6 7")).text
    assert agent.rig.decisions("skip") == []


def test_a_call_that_is_never_asked_about_again_is_still_charged(rig):
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session(abilities=["deny", "inspect"])
    assert session.call(bash("rm a")).command == "inspect"
    assert rig.send(session.question(write("b"), found=[]))[0].denied
    assert rig.send(session.question(bash("rm c"), expired=True)) == []
