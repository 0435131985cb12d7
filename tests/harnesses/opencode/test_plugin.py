"""What is particular to opencode: its patches, reasoning, titles and compactions, and a plugin that cannot load."""

import shutil

import pytest

from tests.harnesses.checks import failures, guard, served, tokens
from tests.harnesses.model import Step
from tests.harnesses.opencode.driver import Opencode

THINKING = {"output_tokens_details": {"thinking_tokens": 15}}


@pytest.fixture
def opencode(sidecar):
    with Opencode(sidecar) as program:
        yield program


def patch(*names):
    lines = ["*** Begin Patch", *(f"*** Add File: {name}\n+x" for name in names), "*** End Patch"]
    return ("apply_patch", {"patchText": "\n".join(lines)})


def test_patches_reasoning_a_compaction_and_a_cut_off_count_the_same_live_and_in_its_database(opencode):
    opencode.configure("gpt-5.5")  # which gets `apply_patch`
    opencode.env |= {"HTTP_PROXY": opencode.model.url, "NO_PROXY": "127.0.0.1"}
    sidecar = guard(opencode, "[budget]\nmax_files = 3")
    steps = [
        Step(calls=[patch("a.txt", "b.txt")], raw_usage=THINKING),
        Step(calls=[patch("c.txt", "d.txt")], usage={"cache_read": 190_000}),
        Step("The first half", cut=True),
        Step("and the second."),
    ]
    opencode.model.title = summary = Step("A summary.", usage={"input": 777, "output": 0})  # it offers no tools either

    run = opencode.run(steps)

    assert (run.returncode, run.stdout.split()[-1], opencode.files()) == (0, "second.", ["a.txt", "b.txt"]), run.stderr
    assert summary.text in opencode.model.heard() and "not guarding" not in run.stderr
    cut, rest = live = sidecar.turns(2)
    assert (cut["reason"], cut["denials"], rest["reason"], rest["prompt"]) == (
        "max-tokens",
        {"budget": 1},
        "completed",
        1,
    )
    assert tokens(live) - served(opencode.model) == {"input": 777} and not served(opencode.model) - tokens(live)
    assert "Turns: 0 added, 2 that the sidecar recorded itself" in sidecar.cli("import", "--logs").stdout
    assert sidecar.turns() == live
    assert f"Tokens: {tokens(live).total():,}." in sidecar.cli("replay").stdout
    assert ("budget", "deny", "apply_patch") in [(r["policy"], r["command"], r["tool"]) for r in sidecar.json("replay")]


def test_a_title_is_estimated_and_a_plugin_that_is_broken_or_switched_off_is_named_and_blocks_nothing(opencode):
    opencode.configure(agent={})
    sidecar = guard(opencode)
    opencode.run([Step("done")])
    (turn,) = sidecar.turns(1)
    assert (turn["estimated"], turn["modelCalls"], turn["tokens"]["input"]) == (True, 1, 651)

    refused = opencode.run([], "--pure", wrapper=opencode.job())
    assert refused.returncode and "with --pure" in refused.stderr
    sidecar.env["OPENCODE_PURE"] = "1"
    assert "OPENCODE_PURE is set" in failures(sidecar)

    shutil.rmtree(opencode.config_folder / "plugins/dsh-sidecar")
    run = opencode.run([*opencode.writes(1), Step("done")])
    assert (run.returncode, opencode.files()) == (0, ["0.txt"])
    assert "dsh-sidecar is not guarding" in run.stderr and "the plugin is not in" in failures(sidecar)


def test_uninstalling_all_removes_a_plugin_from_another_config_folder_too(opencode):
    sidecar, other = opencode.sidecar, opencode.home / "other"
    usual, sidecar.env = sidecar.env, sidecar.env | {"XDG_CONFIG_HOME": str(other)}
    opencode.install()
    assert list(other.rglob("dsh-sidecar.js"))
    sidecar.env = usual

    assert str(other) in sidecar.cli("uninstall", "--all").stdout
    assert not list(opencode.home.rglob("dsh-sidecar.js"))
