"""The engine and `Trial` hold a policy to one contract."""

import asyncio
from contextlib import closing

import pytest
from msgspec import Struct
from structlog.testing import capture_logs

import policies
from policies import ContractError, Followup, Policy, Record, Stop, Table, ToolCall, TurnRecord
from policies.guards import retry
from policies.testing import Trial
from sidecar.demo.tools import bash, edit, read, write
from sidecar.engine.core import Batch
from sidecar.protocol import wire
from tests.support.rig import Rig


class Nothing(Struct, frozen=True):
    pass


def answering(command):
    return Policy("extra", lambda settings, state, event: (state, (command,)), Table, Nothing, (ToolCall,))


@pytest.mark.parametrize(
    "command", [Followup("go on"), Record(TurnRecord(at=0, session="another", turn=1))], ids=["followup", "record"]
)
def test_both_refuse_a_command_that_oversteps(tmp_path, command):
    with pytest.raises(ContractError):
        Trial(answering(command)).call(*read("a"))
    with closing(Rig(tmp_path / "db", extra_policies=[answering(command)])) as rig, capture_logs() as logs:
        assert rig.session().call(read("a")).command == "allow"
        assert rig.turns() == []
    assert [log["error"].split(":")[0] for log in logs] == ["ContractError"]


@pytest.mark.parametrize(("edits", "denials"), [(True, [False] * 3), (False, [False, False, True])])
def test_both_let_a_failing_call_run_again_after_an_edit(rig, edits, denials):
    trial, session, in_trial, in_engine = Trial(retry.POLICY), rig.session(), [], []
    for n in range(3):
        in_trial.append(bool(trial.call(*bash("make"), output="failed", status=1)))
        in_engine.append(session.call(bash("make"), output="failed", exit=1).denied)
        if edits:
            trial.call(*edit("a", "x", str(n)))
            session.call(edit("a", "x", str(n)))
    assert in_trial == in_engine == denials


def test_the_package_lists_what_a_policy_needs():
    assert {"Policy", "Table", "ToolCall", "Deny", "Context"} <= set(policies.__all__)
    assert all(hasattr(policies, name) for name in policies.__all__)


def test_a_policy_whose_task_is_cancelled_is_restarted_and_keeps_its_counts(rig):
    rig.configure("[budget]\nmax_files = 1")
    session = rig.session()
    session.call(write("a"))

    async def cancel_then_ask():
        [task] = [task for task in asyncio.all_tasks() if task.get_name() == "policy budget"]
        task.cancel()
        batch = ("sidecar", "sidecar/bridge", [session.question(write("b"))])
        return await asyncio.wait_for(rig.engine.decide([Batch(*batch)]), 10)

    with capture_logs() as logs:
        [verdict] = rig.run(cancel_then_ask()).verdicts["sidecar/bridge"]
    assert [command.command for command in verdict.commands()] == ["deny"]
    assert [(log["event"], log["policy"]) for log in logs] == [("policy_restarted", "budget")]


def test_a_bridge_gets_only_the_commands_that_it_declares(tmp_path):
    with closing(Rig(tmp_path / "db", extra_policies=[answering(Stop("Enough."))])) as rig:
        session = rig.session(harness="other", abilities=["deny"])
        assert session.call(read("a")).command == "deny"
        assert session.cut_off().command == "allow"
        assert rig.decisions("followup") == [("continue", "continue", "unsupported")]
        assert rig.session("undeclared").call(read("a")).command == "stop"
        assert [turn.harness for turn in rig.turns()] == ["other"]


def test_a_record_splits_a_turn_by_model_and_names_its_failure(rig):
    session = rig.session()
    session.step(input=1_000_000)
    session.step(model="deepseek-v4-pro", input=2_000_000, provider="deepseek-official")
    session.send(wire.TurnEnd, reason="error", failure="RATE_LIMIT")

    [turn] = rig.turns()
    assert [(use.model, use.tokens.total) for use in turn.models] == [
        ("deepseek-v4-flash", 1_000_000),
        ("deepseek-v4-pro", 2_000_000),
    ]
    assert (sum(use.cost_usd for use in turn.models), turn.failure) == (turn.cost_usd, "RATE_LIMIT")
