"""Each request to a provider is charged once, whatever route it takes and however it ends."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sidecar.demo.model import Reply, calls
from sidecar.demo.ports import free_port
from sidecar.demo.tools import read, write
from tests.e2e.test_hold_and_stop import hang as hang
from tests.e2e.test_spend import PRICES, costing
from tests.support.dsh import CANCEL_PATCH, stop_message
from tests.support.waiting import until

FORWARDER = """
export const inject = ['llm']

export function apply(ctx) {
  const resolveModel = async (provider, id) => ({ provider, id, name: id })
  async function* stream(options) {
    yield* ctx.llm.stream({ ...options, provider: 'deepseek-official', model: 'deepseek-v4-flash' })
  }
  ctx.llm.registerAdapter(['router'], {
    providerInfo: (id) => ({ id, name: id }),
    providerRetryPolicy() {},
    imageRequestPricing() {},
    listModels: async () => [],
    resolveModel,
    prepareCall: async (provider, id) => ({ model: await resolveModel(provider, id), stream }),
    stream,
  })
}
"""


class SearchProvider(ThreadingHTTPServer):
    """Answers the first `accepts` searches, and refuses the rest."""

    def __init__(self, accepts):
        super().__init__(("127.0.0.1", 0), SearchHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.statuses = itertools.chain([200] * accepts, itertools.repeat(429))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class SearchHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(next(self.server.statuses))
        self.end_headers()
        page = {"type": "web_search_result", "url": "http://127.0.0.1/page", "title": "A page"}
        self.wfile.write(json.dumps({"content": [{"type": "web_search_tool_result", "content": [page]}]}).encode())


def patch(tmp_path, *rows):
    file = tmp_path / "test.patch.yml"
    file.write_text(json.dumps(rows))
    return file


def test_a_request_that_a_provider_forwards_is_charged_once_as_the_real_model(guard, dsh, model):
    guard.configure(PRICES)
    harness = dsh.sdk([dsh.plugin("router", FORWARDER)], provider="router", model="auto")
    assert harness.run(model.script("work", [costing(30, write("a")), costing(20)])).finish_reason == "completed"

    [turn] = guard.turns(1)
    assert (turn["modelCalls"], turn["tokens"]["output"], float(turn["costUsd"])) == (2, 50, 0.5)
    assert [(use["model"], use["calls"]) for use in turn["models"]] == [("deepseek-v4-flash", 2)]


def test_broken_and_cancelled_streams_are_estimated_and_refused_requests_are_free(guard, dsh, model, hang):
    prices = "[prices.models]\ndeepseek-v4-flash = { input = 10, output = 0 }\n"
    guard.configure(f"{prices}[spend]\nmax_usd_per_prompt = 3.5")
    session = dsh.sdk([CANCEL_PATCH]).start_session()

    session.run(model.script("refused", [Reply(status=503), Reply(status=429), Reply("fine")]))
    turn = guard.turns(1)[-1]
    assert (turn["tokens"]["input"], turn["estimated"]) == (100, False)

    large = costing(1, read("a"), context=100_000)
    broken = [Reply(broken=True), Reply("half a", broken=True), Reply(broken=True)]
    capped = session.run(model.script("break", [large, *broken, Reply("never asked for")]))
    turn = guard.turns(2)[-1]
    assert "spend cap reached" in stop_message(capped)
    assert turn["estimated"] and 400_000 < turn["tokens"]["input"] < 402_000

    run = ThreadPoolExecutor().submit(session.run, model.script("hang", [hang]))
    until(lambda: hang.reached, "the request")
    (dsh.workspace / "cancel").touch()
    assert run.result(60).finish_reason == "aborted"
    turn = guard.turns(3)[-1]
    assert turn["estimated"] and 100_000 < turn["tokens"]["input"] < 101_000


def test_a_provider_that_cannot_be_reached_costs_nothing(guard, dsh, tmp_path):
    guard.configure("[resume]\nfirst_wait_ms = 50\ngive_up_after_ms = 300")
    once = patch(tmp_path, {"id": "llm-deepseek", "config": {"retryPolicy": {"mode": "normal", "maxRetries": 0}}})
    done = dsh.headless("work", [once], env={"DEEPSEEK_BASE_URL": f"http://127.0.0.1:{free_port()}"})

    [turn] = guard.turns(1)
    assert (done.returncode, turn["failure"], turn["tokens"]["total"]) == (1, "TRANSPORT", 0)
    assert turn["resumes"] and not turn["estimated"]


def test_each_web_search_is_charged_an_estimate_unless_it_is_refused(guard, dsh, model, tmp_path):
    searches = [calls(("web_search", {"queries": [f"query {step} {n}" for n in range(4)]})) for step in range(2)]
    searches.append(calls(("web_search", {"queries": ["one too many"]})))
    with SearchProvider(accepts=8) as provider:
        web = patch(tmp_path, {"id": "tool-web", "disabled": False})
        dsh.sdk([web], env={"DEEPSEEK_SEARCH_BASE_URL": provider.url}).run(model.script("search", searches))

    [turn] = guard.turns(1)
    assert (turn["modelCalls"], turn["tokens"]["input"], turn["estimated"]) == (4, 4 * 100 + 8 * 4740, True)


def test_a_cap_ends_the_turn_of_a_provider_that_always_retries(guard, dsh, model, tmp_path):
    guard.configure(f"{PRICES}[spend]\nmax_usd_per_prompt = 1")
    always = patch(tmp_path, {"id": "llm-deepseek", "config": {"retryPolicy": {"mode": "always"}}})
    done = dsh.headless(model.script("work", [Reply(status=400), costing(100, write("a"))]), [always])

    assert done.returncode == 1 and "spend cap reached" in done.stderr
    assert len(model.requests) == 2 and guard.turns(1)[0]["reason"] == "stopped"
