"""`sidecar import --logs` on the logs that the real dsh leaves."""

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import read, subagent, write
from tests.support.sidecar import Sidecar

FIGURES = ("session", "turn", "parent", "project", "reason", "modelCalls", "toolCalls", "blocked", "tokens", "costUsd")


def figures(turns):
    return sorted(([turn[name] for name in FIGURES] for turn in turns), key=lambda turn: turn[:2])


def imported(dsh, folder):
    """What a new user's ledger would hold of these logs."""
    with Sidecar(folder) as newcomer:
        printed = newcomer.cli("import", "--logs", env={"DSH_HOME": str(dsh.home)})
        assert "Left out" not in printed.stderr
        return figures(newcomer.turns())


def test_an_import_gives_the_live_figures_and_doubles_no_live_record(guard, dsh, model, tmp_path):
    guard.configure("[budget]\nmax_files = 1")
    model.aside = Reply("A title, whose tokens no log holds", usage={"input_tokens": 0, "output_tokens": 0})
    harness = dsh.sdk()
    session = harness.start_session()
    session.run(model.script("write", [calls(write("a"), write("b")), Reply(status=429), calls(read("a"))]))

    def after_the_parent_s_turn(_):
        guard.turns(2)
        return calls(read("a"))

    model.script("look", [after_the_parent_s_turn])
    session.run(model.script("fork", [calls(("subagent_fork", subagent("look")[1]))]))
    live = guard.turns(4)  # the subagent's end wakes the parent
    harness.close()

    assert "Turns: 0 added, 4 that the sidecar recorded itself." in guard.cli("import", "--logs").stdout
    assert guard.turns() == live
    assert imported(dsh, tmp_path / "afresh") == figures(live)


def test_a_title_is_estimated_from_its_request_but_never_in_place_of_its_live_figures(guard, dsh, model, tmp_path):
    model.aside = Reply("A title", usage={"input_tokens": 3, "output_tokens": 1})
    dsh.headless(model.script("work", [calls(write("a"))]))
    (live,) = guard.turns(1)

    guard.cli("import", "--logs")

    assert guard.turns() == [live] and not live["estimated"]
    ((*_, steps, _, _, tokens, cost),) = imported(dsh, tmp_path / "afresh")
    assert (steps, tokens["output"]) == (live["modelCalls"], live["tokens"]["output"] - 1 + 20)
    assert 50 < tokens["input"] - live["tokens"]["input"] < 1000 and cost > live["costUsd"]
