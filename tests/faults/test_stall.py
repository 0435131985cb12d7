from itertools import count

from sidecar.demo.tools import write
from sidecar.engine import worker


def test_a_machine_that_stalls_inside_a_built_in_policy_loses_no_count(rig, monkeypatch):
    monkeypatch.setattr(worker, "monotonic", count().__next__)
    session = rig.session()
    denials = [session.call(write(f"f{n}")).denied for n in range(13)]
    session.end()

    assert denials == [False] * 12 + [True]
    assert [turn.tool_calls for turn in rig.turns()] == [12]
