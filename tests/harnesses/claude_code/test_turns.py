"""Claude Code's background work, provider errors and cut-off replies."""

from tests.harnesses.checks import guard, served, tokens
from tests.harnesses.model import Step
from tests.support.sidecar import Sidecar


def test_a_background_result_refills_no_budget_and_hour_long_cache_writes_have_their_price(claude):
    prices = '[prices.models."claude-opus-5-6"]\ninput = 0\noutput = 0\ncache_write = 1000\ncache_write_1h = 2000\n'
    sidecar = guard(claude, f"[budget]\nmax_files = 1\n{prices}")
    spawn = ("Agent", {"description": "work", "prompt": "SUB work", "run_in_background": True})
    first = Step(calls=[claude.write("a.txt"), spawn], usage={"cache_write": 30, "cache_write_1h": 40})
    after_the_turn = Step("sub done", before=lambda: sidecar.turns(1))

    claude.run([first, Step("waiting"), Step(calls=[claude.write("b.txt")]), Step("done")], SUB=[after_the_turn])

    assert claude.files() == ["a.txt"]
    turns = sidecar.turns(3)
    assert {turn["prompt"] for turn in turns} == {1}
    assert (float(turns[0]["costUsd"]), turns[2]["denials"]) == (0.11, {"budget": 1})


def test_claude_code_resumes_after_provider_errors_and_goes_on_after_its_fourth_cut(claude):
    sidecar = guard(claude, "[resume]\nfirst_wait_ms = 50")
    cuts = [Step(f"part {n}", cut=True) for n in range(4)]

    run = claude.run([Step(status=529), Step(status=429), *cuts, Step("done")])

    assert (run.returncode, run.stdout.split()[-1]) == (0, "done"), run.stderr
    assert "the provider failed (SERVER, HTTP 529)" in run.stderr
    cut, continued = sidecar.turns(2)
    assert (cut["resumes"], cut["reason"], continued["continued"], continued["prompt"]) == (2, "max-tokens", True, 1)


def test_claude_code_s_errors_cuts_and_background_work_count_once_live_and_from_its_logs(claude, folder):
    sidecar = guard(claude, "[resume]\nfirst_wait_ms = 50")
    spawn = ("Agent", {"description": "work", "prompt": "SUB work", "run_in_background": True})
    cuts = [Step(f"part {n}", cut=True) for n in range(4)]
    after_the_turns = Step("sub done", before=lambda: sidecar.turns(2))
    claude.run([Step(status=529), Step(calls=[spawn]), *cuts, Step("waiting"), Step("done")], SUB=[after_the_turns])
    live = sidecar.turns(4)

    sidecar.cli("import", "--logs")
    assert sidecar.turns() == live

    with Sidecar(folder / "newcomer") as newcomer:
        newcomer.cli("import", "--logs", env={"CLAUDE_CONFIG_DIR": claude.env["CLAUDE_CONFIG_DIR"]})
        assert tokens(newcomer.turns()) == served(claude.model)
        assert [turn["reason"] for turn in newcomer.turns()] == [turn["reason"] for turn in live]
