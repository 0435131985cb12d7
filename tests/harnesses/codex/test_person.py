"""Codex tells a person's `!command` from the agent's, so a person can steer from inside it."""

import shlex

from tests.harnesses.checks import guard
from tests.harnesses.model import Step
from tests.support.waiting import until


def test_a_person_s_command_in_the_terminal_loosens_and_the_agent_cannot_pass_for_one(codex):
    sidecar = guard(codex)
    program = codex.home / "bin/sidecar"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(sidecar.command)} "$@"\n')
    program.chmod(0o755)
    posing = f"exec env -u CODEX_TOOL_CALL_ID -u CODEX_CI {program} pause"
    codex.model.script(
        [
            Step(calls=[codex.shell(posing)]),
            Step("all done", before=lambda: until(lambda: sidecar.logged("agent_refused"))),
        ]
    )
    terminal = codex.terminal()

    terminal.type("first prompt")
    terminal.wait_for("all done")

    assert not sidecar.ask("ping")["status"].get("paused")

    terminal.type("!~/bin/sidecar pause")

    terminal.wait_for("The daemon is paused")
