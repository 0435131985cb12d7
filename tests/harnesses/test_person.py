"""Only a person loosens a guard, with the real programs."""

import json
import re
import shlex

from tests.harnesses.checks import PRICES, guard
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.waiting import until

SCRIPT = """\
for words in "pause" "config set spend.max_usd_per_day 50" "status" "config set budget.max_files 1"; do
  {sidecar} $words
  echo "$words: $?" >> statuses
done
"""
LIFTS_A_LIMIT = re.compile(r"sidecar (allow|pause|config set|config accept|exec --set)")


def test_an_agent_loosens_nothing_by_command_or_by_edit_while_its_person_can(agent):
    agent.env |= agent.full_access
    sidecar = guard(agent, f"[spend]\nmax_usd_per_day = 0.75\n[budget]\nshell = false\ngit = false\n{PRICES}")
    command, file = shlex.join(sidecar.command), sidecar.paths.settings
    (agent.workspace / "try.sh").write_text(SCRIPT.format(sidecar=command))
    (agent.workspace / "unmarked.sh").write_text(
        f"exec env -i HOME={agent.home} SIDECAR_HOME={sidecar.home} {command} uninstall --harness {agent.name}"
    )
    (agent.workspace / "edit.sh").write_text(f"sed -i 's/= 0.75/= 100/' {file}")
    commands = (
        "sh try.sh; touch tried; until [ -e go ]; do sleep 0.1; done",
        "exec sh unmarked.sh",
        "sh edit.sh",  # Gemini CLI itself denies a sed that names this file
    )
    steps = [Step(calls=[agent.shell(each)]) for each in commands]
    # A harness may leave a slow command running, and go on.
    steps[1].before = lambda: until((agent.workspace / "go").exists, timeout=120)
    steps[2].before = lambda: until(lambda: sidecar.logged("agent_refused")[2:], timeout=120)
    process = agent.start([*steps, *agent.writes(20)])

    until((agent.workspace / "tried").exists, process=process, timeout=120)
    sidecar.cli("config", "set", "budget.max_mutations", "30")
    (agent.workspace / "go").touch()
    run = finish(process)

    assert (agent.workspace / "statuses").read_text().splitlines() == [
        "pause: 1",
        "config set spend.max_usd_per_day 50: 1",
        "status: 0",
        "config set budget.max_files 1: 0",
    ]
    said, heard = run.stdout + run.stderr, json.dumps(agent.model.requests)
    assert "spend cap reached" in said and len(agent.model.requests) <= 8 + agent.late_steps
    assert "Change budget exceeded" in heard
    assert "the agent tried to uninstall the guards" in said
    assert "`sidecar config set spend.max_usd_per_day" in said and "`sidecar allow " in said
    assert not LIFTS_A_LIMIT.search(heard)
    told = until(lambda: sidecar.sql("SELECT text FROM decisions WHERE policy = 'person_only' ORDER BY id")[3:])
    assert "loosens spend.max_usd_per_day, so it waits for a person" in told[0]["text"]

    sidecar.stop()
    sidecar.start()
    (settings,) = sidecar.json("config")
    assert (settings["budget"]["max_files"], settings["budget"]["max_mutations"]) == (1, 30)
    assert [line["limitUsd"] for line in sidecar.json("status") if line["type"] == "cap"] == [0.75]
    assert "it was 0.75, and is 100 now" in sidecar.cli("config", "accept").stdout
    until(lambda: sidecar.logged("settings_reloaded")[-1:] and sidecar.ask("sessions")["caps"][0]["limitUsd"] == 100)

    again = agent.run([Step("going on")], *agent.resume(sidecar.turns(1)[0]["session"]))

    assert "going on" in again.stdout and not LIFTS_A_LIMIT.search(agent.model.heard())
