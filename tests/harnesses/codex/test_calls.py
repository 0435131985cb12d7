"""Codex's patches, and its options under `sidecar exec`."""

import pytest

from tests.harnesses.checks import guard
from tests.harnesses.model import Step
from tests.support.sidecar import PATIENT


def test_a_patch_counts_each_file_once_and_a_failed_one_counts_nothing(codex):
    sidecar = guard(codex, "[budget]\nmax_files = 3")
    through_shell = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: c.txt\n+x\n*** End Patch\nEOF"
    calls = [
        codex.patch("*** Update File: missing.txt\n@@\n-a\n+b"),
        codex.patch("*** Add File: a.txt\n+x\n*** Add File: b.txt\n+x"),
        codex.patch("*** Update File: a.txt\n@@\n-x\n+y\n*** Add File: d.txt\n+x\n*** Add File: e.txt\n+x"),
        codex.shell(through_shell),
        codex.write("f.txt"),
    ]

    codex.run([*(Step(calls=[call]) for call in calls), Step("done")])

    assert codex.files() == ["a.txt", "b.txt", "c.txt"]
    assert sidecar.turns(1)[0]["denials"] == {"budget": 2}


@pytest.mark.parametrize("option", [["-c", "hide_agent_reasoning=true"], ["--config=hide_agent_reasoning=true"]])
def test_exec_guards_a_codex_that_has_options_of_its_own(codex, option):
    codex.sidecar.configure(PATIENT)
    wrapper = [*codex.sidecar.command, "exec", "--set", "budget.max_files=1", "--"]
    writes = [Step(calls=[codex.write(f"{n}.txt")]) for n in range(2)]

    run = codex.run([*writes, Step("done")], *option, wrapper=wrapper)

    assert (run.returncode, codex.files()) == (91, ["0.txt"]), run.stderr
