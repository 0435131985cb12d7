"""What Codex's requests are charged as, while it runs."""

import signal

import psutil
import pytest

from sidecar.harnesses.codex.logs.tail import header_of
from sidecar.harnesses.codex.title import title_request
from tests.harnesses.checks import PRICES, guard, served, tokens
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.waiting import until


def test_a_search_a_tier_a_compaction_and_a_review_of_approval_are_each_charged_once(codex):
    codex.mode = "direct"
    sidecar = guard(codex)
    escalated = {"cmd": "touch a.txt", "sandbox_permissions": "require_escalated", "justification": "needed"}
    settings = [
        'approval_policy="on-request"',
        'approvals_reviewer="auto_review"',
        "model_auto_compact_token_limit=50000",
    ]

    def cost(*more, searches=()):
        asks = Step(calls=[("exec_command", escalated)], usage={"input": 60_000}, server_calls=searches)
        steps = [asks, Step('{"outcome":"allow"}', usage={"input": 7000}), Step("a summary"), Step("done")]
        done = len(sidecar.turns())
        codex.run(steps, "-s", "read-only", *(word for each in (*settings, *more) for word in ("-c", each)))
        assert codex.model.left() == 0
        return float(sidecar.turns(done + 1)[-1]["costUsd"])

    plain, searching, fast = cost(), cost(searches=["search", "open_page", "search"]), cost('service_tier="fast"')

    assert tokens(sidecar.turns()) == served(codex.model)
    assert searching - plain == pytest.approx(0.02)
    assert fast >= 2 * plain > 0


def test_the_terminal_s_request_for_a_title_is_estimated_once(codex):
    sidecar, titles = guard(codex, PRICES), []
    codex.model.title.before = lambda: titles.append(1)
    codex.model.script([Step("first answer", usage={"input": 12_000}), Step("second answer")])
    terminal = codex.terminal()

    for count, prompt in enumerate(("first prompt", "second prompt"), 1):
        terminal.type(prompt)
        turns = sidecar.turns(count)

    assert len(titles) == 1
    figures = [(turn["tokens"]["input"], turn["modelCalls"], turn["estimated"]) for turn in turns]
    assert figures == [(22_000, 1, True), (100, 1, False)]

    terminal.tmux("kill-server")
    sidecar.stop()
    for file in sidecar.home.glob(f"{sidecar.paths.store.name}*"):
        file.unlink()
    sidecar.cli("import", "--logs")
    assert [(turn["tokens"], turn["estimated"], turn["fromLog"]) for turn in sidecar.turns()] == [
        (turn["tokens"], turn["estimated"], True) for turn in turns
    ]


@pytest.mark.parametrize(("limits", "model"), [('{"used_percent":3}', "gpt-5.6-luna"), ("null", "gpt-5.5")])
def test_a_subscriber_s_title_is_charged_at_the_small_model(tmp_path, limits, model):
    (log := tmp_path / "rollout.jsonl").write_text(
        '{"timestamp":"2026-12-02T02:00:00Z","type":"session_meta",'
        '"payload":{"id":"s","originator":"codex-tui","model_provider":"openai"}}\n'
        '{"payload":{"turn_id":"first","item":{"type":"UserMessage"}}}\n'
        f'{{"payload":{{"rate_limits":{{"primary":{limits}}}}}}}\n'
    )

    assert title_request(str(log), header_of(str(log)), "first", "gpt-5.5", 0)["model"] == model


def test_a_local_provider_is_not_charged_as_openai(codex):
    sidecar = guard(codex)
    codex.env["CODEX_OSS_BASE_URL"] = f"{codex.model.url}/v1"

    codex.run([Step("done")], "-c", 'model_provider="ollama"')

    (turn,) = sidecar.turns(1)
    assert (turn["models"][0]["provider"], turn["tokens"]["input"], float(turn["costUsd"])) == ("ollama", 100, 0)


def test_a_run_with_no_transcript_is_estimated_and_capped(codex):
    sidecar = guard(codex, f"[spend]\nmax_usd_per_prompt = 13.5\n{PRICES}")

    run = codex.run(codex.writes(9), "--ephemeral")

    (turn,) = sidecar.turns(1)
    assert "can only be estimated" in run.stderr
    assert (turn["reason"], turn["estimated"], len(codex.model.requests)) == ("stopped", True, 3)


def test_a_request_that_is_interrupted_is_estimated(codex):
    sidecar = guard(codex)

    def stop():
        sidecar.ask("stop", session=sidecar.sql("SELECT session FROM running")[0]["session"])
        sidecar.turns(1)

    codex.run([Step(calls=[codex.write("a.txt")], usage={"input": 5000}), Step("too late", before=stop)])

    (turn,) = sidecar.turns(1)
    assert (turn["estimated"], turn["tokens"]["input"], turn["tokens"]["cacheRead"]) == (True, 5000, 5020)


@pytest.mark.parametrize("command", ["pwd", "touch a.txt"])
def test_a_last_reply_that_crosses_a_cap_does_not_stop_the_finished_turn_when_the_gateway_is_behind(codex, command):
    sidecar = guard(codex, f"{PRICES}[spend]\nmax_usd_per_prompt = 1")
    daemon, call = psutil.Process(sidecar.process.pid), codex.shell(command)

    def is_logged():
        return any("123456" in log.read_text() for log in codex.config_folder.glob("sessions/**/*.jsonl"))

    run = codex.start([Step(calls=[call]), Step("done", usage={"input": 123_456}, before=daemon.suspend)])
    try:
        until(is_logged, "the last reply")
        run.send_signal(signal.SIGSTOP)
    finally:
        daemon.resume()
    until(lambda: "$123." in sidecar.cli("status").stdout, "its cost")
    run.send_signal(signal.SIGCONT)

    assert finish(run).returncode == 0
    assert [turn["reason"] for turn in sidecar.turns(1)] == ["completed"]
    assert {each["status"] for each in sidecar.decisions() if each["command"] == "stop"} <= {"cancelled"}
