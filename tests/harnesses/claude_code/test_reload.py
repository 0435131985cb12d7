"""Claude Code reloads a mod whose files have changed, and ends the earlier load as soon as its last hook returns."""

import json
import shlex
from subprocess import PIPE, Popen

from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.model import Step
from tests.support.waiting import until

STREAMING = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")


def test_a_turn_is_whole_although_the_mod_is_reloaded_in_its_requests_and_in_a_call(claude, sidecar):
    log, source = claude.home / "debug.log", claude.config_folder / "skills/dsh-sidecar/hooks/hook_folder.js"
    started, released = claude.workspace / "started", claude.workspace / "released"

    def send(**message):
        print(json.dumps(message), file=process.stdin, flush=True)

    def loads():
        return log.read_text().count("session.start: raised for dsh-sidecar")

    def reload():
        before = loads()
        source.write_text(f"{source.read_text()}// changed\n")
        send(type="control_request", request_id=f"{before}", request={"subtype": "reload_plugins"})
        until(lambda: loads() > before, "the reload")

    guard(claude, PRICES)
    waits = f"touch {shlex.quote(str(started))}; until [ -e {shlex.quote(str(released))} ]; do sleep 0.1; done"
    steps = [*claude.writes(4), Step(calls=[claude.shell(waits)]), Step("done")]
    steps[0].before = steps[2].before = reload
    claude.model.script(steps)
    command = [claude.binary, "-p", *claude.allow, *STREAMING, "--debug-file", log]
    with Popen(command, env=claude.env, cwd=claude.workspace, text=True, stdin=PIPE, stdout=PIPE) as process:
        try:
            send(type="user", message={"role": "user", "content": "go"})
            until(started.exists, "the command")
            reload()
            released.touch()
            assert "result" in (json.loads(line)["type"] for line in process.stdout)
        finally:
            released.touch()

    [turn] = sidecar.turns(1)
    assert (turn["modelCalls"], turn["toolCalls"], turn["incomplete"]) == (6, 5, False)
    assert tokens([turn]) == served(claude.model)
