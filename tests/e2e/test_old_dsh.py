"""dsh 0.1.5, which `make test` installs in an environment of its own."""

import json
import os

import pytest

from sidecar.demo.model import Reply, ScriptedModel, calls
from sidecar.demo.tools import read, write
from tests.e2e.test_charges import patch
from tests.importer.test_real_dsh import figures, imported
from tests.install.test_job import guarded
from tests.support.dsh import ROOT, headless_command

OLD_DSH = ROOT / ".venv/dsh-0.1.5/bin/dsh"
REMEDY = "dsh-sidecar: To go past the change budget"
pytestmark = pytest.mark.skipif(not OLD_DSH.exists(), reason="dsh 0.1.5 is not installed; `make test` installs it")


class ChatModel(ScriptedModel):
    """Speaks Chat Completions."""

    def reply_to(self, request, headers):
        for message in request["messages"]:
            if isinstance(message.get("content"), str):
                message["content"] = [{"text": message["content"]}]
        return super().reply_to(request, headers)

    def stream(self, reply):
        uses = [
            {"index": n, "id": f"call_{next(self.ids)}", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for n, (name, arguments) in enumerate(reply.calls)
        ]
        finish = "length" if reply.cut_off else "tool_calls" if uses else "stop"
        usage = {"prompt_tokens": reply.usage["input_tokens"], "completion_tokens": reply.usage["output_tokens"]}
        chunks = [
            {"choices": [{"delta": {"content": reply.text, "tool_calls": uses}}]},
            {"choices": [{"delta": {}, "finish_reason": finish}], "usage": usage},
        ]
        return [f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")]


@pytest.fixture
def model():
    with ChatModel() as scripted:
        yield scripted


def test_dsh_0_1_5_is_guarded_metered_resumed_and_known_to_the_doctor(guard, dsh, model, tmp_path):
    settings = "[bridge]\ndeadline_ms = 20000\n[budget]\nmax_files = 1\n[resume]\nfirst_wait_ms = 50"
    guard.configure(f"{settings}\n[harness_logs]\nenabled = false")  # or the daemon may import the log first
    untitled = patch(tmp_path, {"id": "session-title-llm", "disabled": True})  # the wheel lacks that package
    outage = [Reply(status=503)] * 6
    steps = [calls(write("a"), write("b")), *outage, calls(read("a")), Reply("half ", cut_off=True), Reply("and half")]
    done = dsh.headless(model.script("work", steps), [untitled], program=OLD_DSH)

    assert (done.returncode, done.stdout) == (0, "half and half\n"), done.stderr
    remedy, retrying = done.stderr.splitlines()
    assert remedy.startswith(REMEDY) and "the provider failed (SERVER, HTTP 503)" in retrying
    assert [path.name for path in dsh.workspace.iterdir()] == ["a"]
    first, second = guard.turns(2)
    assert (first["blocked"], first["resumes"], second["reason"]) == (1, 1, "completed")
    assert sum(turn["tokens"]["output"] for turn in (first, second)) >= 4 * 20
    assert "Turns: 0 added, 2 that the sidecar recorded itself." in guard.cli("import", "--logs").stdout
    assert imported(dsh, tmp_path / "afresh") == figures([first, second])
    assert ("budget", "deny") in [(row["policy"], row["command"]) for row in guard.json("replay")]

    report = guard.cli("doctor", "--json", env={"PATH": f"{OLD_DSH.parent}{os.pathsep}{os.environ['PATH']}"}).stdout
    [finding] = [line for line in map(json.loads, report.splitlines()) if line["check"] == "dsh"]
    assert "ok" in finding.values() and "version 0.1.5-rc.1" in finding["detail"]

    command = headless_command(model.script("job", [calls(write("c"), write("d"))]), [untitled], program=OLD_DSH)
    job = dsh.run(*guarded(guard, command, tmp_path / "job"))
    (remedy,) = job.stderr.splitlines()
    assert (job.returncode, remedy.startswith(REMEDY), guard.turns(3)[-1]["blocked"]) == (0, True, 1)
