import json
import subprocess
from functools import partial

from msgspec import to_builtins

from sidecar.demo.tools import bash, edit, read, write
from sidecar.harnesses import TRAITS
from sidecar.protocol import digests
from sidecar.protocol.digests import describe_call, describe_result
from sidecar.settings import parse
from sidecar.settings.bridge import bridge_settings
from tests.support.dsh import ROOT
from tests.support.waiting import program

SCRIPT = """
import { readFileSync } from 'node:fs'
import { describeCall, describeResult, useDigestKey } from './bridge/src/digests.js'
useDigestKey('key')
const { calls, results } = JSON.parse(readFileSync(0, 'utf8'))
console.log(JSON.stringify([
  calls.map(([tool, args, fields]) => ({ ...describeCall(tool, args, fields), shell: undefined, salt: undefined })),
  results.map((content) => describeResult({ isError: false, content })),
]))
"""
CALLS = [
    write("目录/a.py", "héllo 😀\n"),
    edit("a", "", "b"),
    read("a", offset=10.0, limit=5),
    bash("make test", run_in_background=True, timeoutMs=0.5),
    bash("cat > a <<E\nhéllo\nE"),
    ("bash", {"command": 7, "workdir": None}),
    ("write", '{"cut off'),
    ("str_replace_editor", {"command": "insert", "path": "a", "new_str": None}),
    ("mcp__any", {"z": [1, {"b": False, "a": None}, []], "a": {}}),
    ("job_list", {}),
]
OUTPUTS = ["", "(no output)\n[exit code: 1]", "é" * 200 + "\n[exit code: 2]", "[exit code: 1]\n", "[exit code: -1]"]
OUTPUTS += ["bad\n[Command finished with exit code 3]", "[exit code: 9999999999]"]


def test_replay_describes_calls_and_results_exactly_as_the_bridge_does(monkeypatch):
    monkeypatch.setattr(digests, "digest", partial(digests.digest, key="key"))
    tools = bridge_settings(parse(""), TRAITS["dsh"]).tools
    results = [[{"type": "text", "text": text}] for text in OUTPUTS]
    results += [[], [{"type": "text", "text": "a"}, {"type": "image", "size": 3}]]
    asked = {"calls": [(*use, to_builtins(tools.get(use[0]))) for use in CALLS], "results": results}
    command = [program("node"), "--input-type=module", "--eval", SCRIPT]
    bridge = json.loads(subprocess.check_output(command, cwd=ROOT, input=json.dumps(asked).encode()))

    assert [describe_call(*use, tools.get(use[0]))._asdict() for use in CALLS] == bridge[0]
    assert [describe_result(content)._asdict() | {"outcome": "ok"} for content in results] == bridge[1]


def test_a_command_that_a_signal_killed_has_failed():
    assert describe_result([{"text": "partial\n[killed by signal: SIGKILL]"}]).exit == 128
