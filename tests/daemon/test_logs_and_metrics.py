import ast
import re
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from sidecar import logs
from tests.daemon.peer import Peer, event, opening, write
from tests.support.waiting import free_port

ROOT = Path(__file__).parents[2]
LOGGING_CALLS = {"debug", "info", "warning", "error", "exception", "_report"}


def documented(heading):
    section = (ROOT / "docs/operations.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE))


def logged_events(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and getattr(getattr(node.func, "body", node.func), "attr", "") in LOGGING_CALLS:
            texts = (argument.value for argument in node.args if isinstance(argument, ast.Constant))
            yield from (text for text in texts if re.fullmatch(r"[a-z_]+", str(text)))


def listening_on(sidecar):
    return {tuple(c.laddr) for c in psutil.Process(sidecar.process.pid).net_connections() if c.status == "LISTEN"}


def test_the_docs_list_exactly_the_events_that_are_logged():
    events = {name for file in (ROOT / "sidecar").rglob("*.py") for name in logged_events(file.read_text())}
    assert documented("Events") == events


def test_a_decision_is_logged_with_its_session_turn_policy_and_id(sidecar, peer):
    reply = peer.send(*opening(), *(write(f"f{n}") for n in range(13)))

    line = sidecar.logged("decision")[-1]
    assert (line["session"], line["turn"], line["policy"], line["command"]) == ("s", 1, "budget", "deny")
    assert (line["host"], line["harness"]) == ("sidecar", "dsh")
    assert [line["decision"]] == reply["commands"][-1]["decisions"]
    assert listening_on(sidecar) == {("127.0.0.1", sidecar.port)}


def test_a_recurring_fault_is_logged_ten_times_and_then_counted(monkeypatch):
    throttle = logs.Throttle()
    monkeypatch.setattr(logs, "monotonic", lambda: 100)
    with capture_logs() as lines:
        for _ in range(50):
            throttle.warning("frame_refused")
        monkeypatch.setattr(logs, "monotonic", lambda: 100 + logs.THROTTLE_S)
        throttle.warning("frame_refused")

    assert [line.get("skipped") for line in lines] == [None] * 10 + [40]


def scrape(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as response:
        return response.read().decode()


def test_dollars_tokens_and_failures_count_a_record_that_is_written_again_once(sidecar):
    port, title = free_port(), {"model": "m", "ms": 1, "input": 500_000, "purpose": "title"}
    sidecar.configure(f"[metrics]\nenabled = true\nport = {port}\n[prices.models]\nm = {{ input = 1, output = 1 }}")
    labels = 'harness="dsh",host="sidecar"'

    def expected(turns, tokens):
        return {
            f"sidecar_turns_total {turns:.1f}",
            f'sidecar_cost_usd_total{{{labels},model="m"}} {tokens / 1e6}',
            f'sidecar_tokens_total{{{labels},kind="input",model="m"}} {tokens:.1f}',
            "sidecar_active 1.0",
        }

    with Peer(sidecar.start().login()) as peer:
        step = event("model_done", model="m", ms=1, input=250_000)
        peer.send(*opening(), step, event("turn_end", reason="error", failure="AUTH"))
        peer.send(event("model_done", **title))
    failed = f'sidecar_failed_turns_total{{cause="AUTH",{labels}}} 1.0'
    assert expected(1, 750_000) | {failed} <= set(scrape(port).splitlines())

    sidecar.stop()
    with Peer(sidecar.start().login(), "after-restart") as peer:
        peer.send(event("model_done", **title))
    assert expected(0, 500_000) <= set(scrape(port).splitlines())


def test_metrics_are_served_on_loopback_and_are_all_documented(sidecar):
    port = free_port()
    sidecar.configure(f"[metrics]\nenabled = true\nport = {port}")
    with Peer(sidecar.start().login()) as peer:
        peer.send(*opening(), *(write(f"f{n}") for n in range(13)), event("turn_end", reason="completed"))
    text = scrape(port)

    assert listening_on(sidecar) == {("127.0.0.1", sidecar.port), ("127.0.0.1", port)}
    assert {
        "sidecar_questions_total 13.0",
        'sidecar_decisions_total{command="deny",policy="budget"} 1.0',
        "sidecar_turns_total 1.0",
        "sidecar_store_ok 1.0",
    } <= set(text.splitlines())
    served = {f.name + "_total" * (f.type == "counter") for f in text_string_to_metric_families(text)}
    assert documented("Metrics") == {name for name in served if name.startswith("sidecar_")}
