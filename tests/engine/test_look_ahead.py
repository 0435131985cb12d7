"""The answer about a call clears the next step only if no policy would have anything to say to that step."""

from contextlib import closing

import pytest
from msgspec import Struct

from policies import Policy, Table
from policies.events import Step
from sidecar.demo.tools import read, write
from sidecar.engine.core import Batch
from tests.support.rig import Rig

PRICE = "[prices.models]\ndeepseek-v4-flash = { input = 0, output = 10000 }\n"


class Nothing(Struct, frozen=True):
    pass


def clears(rig, session, use, *, look_ahead=True):
    judgement = rig.run(rig.engine.decide([Batch("sidecar", "b", [session.question(use, look_ahead=look_ahead)])]))
    rig.run(rig.store.commit(judgement.changes))
    return judgement.verdicts["b"][0].commands()[-1].clears_step


@pytest.mark.parametrize("cap", ["prompt", "session", "day"])
def test_the_step_after_one_that_reaches_a_cap_is_not_cleared(tmp_path, cap):
    with closing(Rig(tmp_path / "db", f"[spend]\nmax_usd_per_{cap} = 1\n{PRICE}")) as rig:
        session = rig.session()
        session.step(output=50)
        assert clears(rig, session, read("a"))
        assert not clears(rig, session, read("b"), look_ahead=False)
        session.step(output=50)
        rig.restart()
        assert not clears(rig, session, read("c"))
        assert session.step().command == "stop"


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_call_that_a_policy_denies_clears_no_step(tmp_path, mode):
    with closing(Rig(tmp_path / "db", f'mode = "{mode}"\n[budget]\nmax_files = 1')) as rig:
        session = rig.session()
        session.step()
        assert [clears(rig, session, write(name)) for name in "ab"] == [True, False]


def test_a_plugin_that_hears_of_steps_is_asked_before_each(tmp_path):
    plugin = Policy("extra", lambda settings, state, event: (state, ()), Table, Nothing, (Step,))
    with closing(Rig(tmp_path / "db", extra_policies=[plugin])) as rig:
        session = rig.session()
        session.step()
        assert not clears(rig, session, read("a"))
