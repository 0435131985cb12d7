"""What `sidecar import --logs` charges for the requests that are easy to miss, or to count twice."""

import pytest

from sidecar.days import now_ms
from tests.replay.claude_logs import ClaudeLog
from tests.replay.codex_logs import CodexLog

EARLIER = now_ms() - 3_600_000
OPUS = "claude-opus-4-8"


@pytest.fixture
def imported(sidecar, run_import, tmp_path):
    def run(*logs):
        for log in logs:
            log.save(tmp_path / "user-home" / (".claude" if isinstance(log, ClaudeLog) else ".codex"))
        run_import("--logs")
        return sidecar.turns()

    return run


def with_usage(log, **fields):
    log.entries[-1]["message"]["usage"] |= fields
    return log


def totals(log, **by_model):
    usage = {model: {"inputTokens": fresh, "outputTokens": output} for model, (fresh, output) in by_model.items()}
    log.entries.append({"type": "cost-state", "sessionId": log.session, "modelUsage": usage})
    return log


def tokens(turns):
    return [turn["tokens"]["total"] for turn in turns]


def test_an_advisor_is_charged_under_its_own_model_and_not_again_in_a_fork(imported):
    own = {"type": "message", "input_tokens": 10_000, "output_tokens": 1000}
    advisor = {"type": "advisor_message", "model": OPUS, "input_tokens": 100_000, "output_tokens": 4000}
    log = with_usage(ClaudeLog(at=EARLIER).prompt().reply(tokens=(10_000, 1000, 0, 0)), iterations=[own, advisor])
    log.entries.append(log.entries[-1])

    (turn,) = imported(log, log.fork())

    assert [(use["model"], use["costUsd"]) for use in turn["models"]] == [("claude-sonnet-4-6", 0.045), (OPUS, 0.6)]
    assert (turn["costUsd"], turn["modelCalls"], turn["model"]) == (0.645, 1, "claude-sonnet-4-6")


@pytest.mark.parametrize(("usage", "cost"), [({}, 0.75), ({"speed": "fast"}, 1.5), ({"service_tier": "batch"}, 0.375)])
def test_claude_code_s_reply_has_the_price_of_its_tier(imported, usage, cost):
    log = ClaudeLog(at=EARLIER).prompt().reply(model=OPUS, tokens=(100_000, 10_000, 0, 0))
    assert imported(with_usage(log, **usage))[0]["costUsd"] == cost


def test_claude_code_s_compaction_agent_pays_only_for_its_summary(imported):
    log = ClaudeLog(at=EARLIER).prompt().reply(tokens=(2900, 100, 0, 0))
    agent = log.subagent("acompact-1f")
    agent.entries = [entry | {"isSidechain": True, "agentId": agent.agent} for entry in log.entries]
    agent.prompt("Summarise.").reply(tokens=(400, 100, 0, 0))
    assert [(turn["session"], turn["tokens"]["total"]) for turn in imported(agent, log)] == [
        (log.session, 3000),
        (agent.agent, 500),
    ]


def test_a_copy_that_has_lost_its_usage_takes_nothing_from_an_original_that_is_read_later(imported):
    log = ClaudeLog(at=EARLIER).prompt().reply()
    fork = log.fork()
    fork.entries[-1]["message"] = fork.entries[-1]["message"] | {"usage": {"input_tokens": 0, "output_tokens": 0}}
    imported(fork)
    assert tokens(imported(log)) == [120]


def test_each_run_s_remainder_goes_to_its_last_turn_however_often_the_log_is_read(sidecar, imported):
    log = ClaudeLog(at=EARLIER).prompt().reply(model="big")
    child = log.subagent("a1").prompt().reply(model="big")
    totals(log.prompt("/exit"), **{"big[1m]": (1200, 40), "small": (7, 0)})
    assert tokens(imported(log, child)) == [1127, 120]
    later = log.prompt(ms=60_000).reply(model="big").subagent("a2").prompt().reply(model="big")
    totals(log, **{"big[1m]": (1450, 80), "small": (7, 0)})
    assert tokens(imported(log, later)) == [1127, 120, 170, 120]
    sidecar.configure("[retention]\nrecord_days = 9")
    assert tokens(imported()) == [1127, 120, 170, 120]


def test_totals_that_a_fork_inherits_or_that_name_other_models_are_not_charged(imported):
    log = totals(ClaudeLog(at=EARLIER).prompt().reply(model="big"), alias=(100, 20))
    fork = log.fork()
    fork.entries.pop()
    assert tokens(imported(log, totals(fork.prompt().reply(model="big"), big=(9000, 40)))) == [120, 120]


@pytest.mark.parametrize("records", [True, False], ids=["usage records", "totals only"])
@pytest.mark.parametrize("times", ["old", "new"])
def test_a_spawned_codex_agent_pays_nothing_for_the_copy_of_its_parent(imported, records, times):
    parent = CodexLog(EARLIER, records).prompt().reply(tokens=(2900, 100, 0))
    child = CodexLog(
        parent.now + 100, records, source={"subagent": {"thread_spawn": {"parent_thread_id": parent.session}}}
    )
    for entry in parent.entries[1:]:
        if entry["type"] != "token_usage_record":
            child.add(entry["type"], 1, **entry["payload"]).entries[-1].update(entry if times == "old" else {})
    assert tokens(imported(parent, child.prompt().reply(tokens=(400, 100, 0)))) == [3000, 500]


def test_codex_s_automatic_review_of_an_approval_counts_once(imported):
    parent = CodexLog(EARLIER).prompt().step("ls")
    reviewer = CodexLog(parent.now, source={"subagent": {"other": "guardian"}}).prompt().reply(tokens=(700, 5, 0))
    usage = {"input_tokens": 700, "output_tokens": 5}
    parent.add("event_msg", type="raw_response_completed", guardian={"model": "codex-auto-review"}, token_usage=usage)

    (turn,) = imported(parent.reply(), reviewer)

    assert [use["tokens"]["total"] for use in turn["models"]] == [240, 705]
    assert turn["modelCalls"] == 2 and turn["models"][1]["costUsd"] > 0


def test_codex_s_tier_provider_and_searches_are_read(imported):
    log = CodexLog(EARLIER)
    for settings in ({}, {"service_tier": "priority"}, {}, {"model_provider_id": "ollama"}):
        log.add("event_msg", type="thread_settings_applied", thread_settings=settings).prompt()
        if len(log.entries) > 15 and not settings:
            for action in ("search", "open_page"):
                log.add("response_item", type="web_search_call", action={"type": action})
        log.reply(tokens=(100_000, 0, 0))

    usual, priority, searching, local = (turn["costUsd"] for turn in imported(log))

    assert (priority, searching, local) == pytest.approx((2 * usual, usual + 0.01, 0))
