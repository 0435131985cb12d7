"""`Trial` gives a policy the events that the engine gives it, and no others."""

from contextlib import closing

import pytest
from msgspec import Struct

from policies import Deny, Event, Policy, Table, Tick, ToolCall
from policies.testing import Trial
from sidecar.demo.tools import bash, read, write
from tests.support.rig import Rig


class Nothing(Struct, frozen=True):
    pass


def deny(settings, state, event):
    return state, (Deny("No."),)


@pytest.mark.parametrize(
    ("options", "denials"),
    [
        ({}, [True, True, True]),
        ({"kinds": ("shell",)}, [False, False, True]),
        ({"kinds": ("read", "write")}, [True, True, False]),
        ({"calls_for_steps": True}, [False, False, False]),
    ],
    ids=["all", "shell", "files", "steps"],
)
def test_a_policy_is_asked_about_the_same_calls_in_both(tmp_path, options, denials):
    policy = Policy("extra", deny, Table, Nothing, (ToolCall,), **options)
    uses = [read("a"), write("b"), bash("make")]
    assert [bool(Trial(policy).call(*use)) for use in uses] == denials
    with closing(Rig(tmp_path / "db", extra_policies=[policy])) as rig:
        session = rig.session()
        assert [session.call(use).denied for use in uses] == denials


def test_only_a_policy_that_names_tick_gets_one():
    trial = Trial(Policy("extra", deny, Table, Nothing, (Event,)))
    assert trial.send(Tick(trial.ctx)) == ()
