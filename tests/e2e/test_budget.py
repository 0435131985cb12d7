from sidecar.demo.model import calls
from sidecar.demo.tools import write
from tests.support.dsh import denied, outputs


def test_of_14_new_files_12_exist_and_the_next_message_has_a_fresh_budget(broker, guard, dsh, model):
    session = dsh.sdk().start_session()
    first = session.run(model.script("scaffold", [calls(*(write(f"f{n}.txt") for n in range(14)))]))

    assert len(list(dsh.workspace.iterdir())) == 12
    assert denied(first) == [False] * 12 + [True] * 2
    assert "files would reach 13/12" in outputs(first)[12]
    assert "files would reach 13/12" in str(model.requests[-1]["messages"])

    second = session.run(model.script("the rest", [calls(write("f12.txt"), write("f13.txt"))]))
    assert denied(second) == [False, False]
    assert [turn["denials"] for turn in guard.turns(2)] == [{"budget": 2}, {}]
