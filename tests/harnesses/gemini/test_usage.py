"""The requests of which Gemini CLI logs no usage."""

from tests.harnesses.checks import guard, tokens
from tests.harnesses.gemini.driver import Gemini
from tests.harnesses.model import Step

CHOICE = '{"reasoning": "", "model_choice": "pro", "complexity_reasoning": "", "complexity_score": 90}'


def test_routing_a_search_and_a_compaction_are_estimated(sidecar):
    with Gemini(sidecar) as gemini:
        guard(gemini, "[continue]\nmin_interval_ms = 0")
        del gemini.env["GEMINI_MODEL"]
        search = Step(calls=[("google_web_search", {"query": "tides"})])
        long = Step("word " * 2000, usage={"input": 600_000}, cut=True)  # it compacts only at a prompt, here ours
        summaries = [Step("<state_snapshot>Tides</state_snapshot>")] * 2

        run = gemini.run([Step(CHOICE), search, Step("They rise."), long, *summaries, Step("done")])

        assert (run.returncode, gemini.model.left(), len(gemini.model.requests)) == (0, 0, 7), run.stderr
        turns = sidecar.turns(2)
        assert [(turn["modelCalls"], turn["estimated"]) for turn in turns] == [(2, True), (1, True)]
        assert tokens(turns)["input"] == 600_200 + 2000 + 6000 + 840_000


def test_a_loop_check_and_a_reply_that_broke_off_are_estimated_and_a_refused_request_is_free(sidecar):
    with Gemini(sidecar) as gemini:
        guard(gemini, "[budget]\nenabled = false")
        gemini.configure("model", disableLoopDetection=False)
        check = Step('{"unproductive_state_analysis": "", "unproductive_state_confidence": 0}')
        reads = [Step(calls=[gemini.read(f"{n}.txt")]) for n in range(29)]
        for n in range(29):
            (gemini.workspace / f"{n}.txt").write_text(f"file {n}")
        faults = [Step("Half a rep", error={"message": "Overloaded"}), Step(status=429, headers={"retry-after": 0})]

        run = gemini.run([*reads, check, *faults, Step("done")])

        assert (run.returncode, gemini.model.left()) == (0, 0), run.stderr
        (turn,) = sidecar.turns(1)
        assert (turn["modelCalls"], turn["estimated"]) == (30, True)
        assert tokens([turn]) == {"input": 3000 + 1000, "output": 600 + 300, "cacheRead": 120}
