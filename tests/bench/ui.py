"""Opening each view of `sidecar ui` beside the matching command, and decisions while the page is open."""

import statistics
from itertools import count
from time import perf_counter

from tests.bench.history import fill
from tests.bench.lab import Lab, check
from tests.daemon.peer import Peer, question, verdicts
from tests.support.browser import chromium
from tests.ui import month
from tests.ui.page import serving

RECORDS, AGENTS, FILES = 100_000, 50, 2000
ROUNDS = 5
SAMPLE_S, PACE_MS = 6, 5
MANY_FILES = f"mkdir many; for n in $(seq {FILES}); do seq $n $((n + 40)) > many/$n.txt; done"


def timed(work, *args):
    start = perf_counter()
    work(*args)
    return (perf_counter() - start) * 1000


def views(sidecar, page, address):
    def load(view, content):
        page.goto(f"{address}#/{view}", wait_until="commit")
        drawn = "content => document.querySelector(content) && !document.querySelector('.loading')"
        page.wait_for_function(drawn, arg=content)

    prompt = sidecar.json("checkpoints", "--all")[0]["prompt"]
    for name, view, content, command in (
        ("Now", "now", f".agent:nth-child({AGENTS})", ["status"]),
        ("Review", "review", ".prompt", ["summary"]),
        ("Review of 30 days", "review?since=30d", ".prompt", ["summary", "--since", "30d"]),
        ("A prompt's diff", "prompt?host=sidecar&session=damage&prompt=1", ".diff", ["diff", prompt]),
        ("A year's spending", "spending?since=365d", "canvas", ["report", "--since", "365d"]),
    ):
        pairs = []
        for _ in range(ROUNDS):
            on_the_page = timed(load, view, content)
            page.goto("about:blank")
            pairs.append((on_the_page, timed(sidecar.cli, *command)))
        shown, printed = map(statistics.median, zip(*pairs, strict=True))
        check(f"{name}, {shown:.0f} ms against {printed:.0f} ms for `{command[0]}`", shown / printed, "<=", 1.5)


def decisions(agents, page, address):
    numbers, times = count(1), {"about:blank": [], address: []}

    def decide():
        n = next(numbers)
        agent, call = agents[n % AGENTS], {"call": f"c{n}", "digest": n}
        start = perf_counter()
        reply = agent.tell("tool_call", question, tool="Read", **call)
        took = (perf_counter() - start) * 1000
        assert verdicts(reply) == ["allow"], reply
        agent.tell("tool_done", outcome="ok", **call)
        return took

    for _ in range(ROUNDS):
        for where, samples in times.items():
            page.goto(where)
            page.wait_for_selector(".agent" if where == address else "body", state="attached")
            end = perf_counter() + SAMPLE_S
            while perf_counter() < end:
                samples.append(decide())
                page.wait_for_timeout(PACE_MS)
    closed, opened = times.values()
    for name, samples in (("closed", closed), ("open", opened)):
        p50, p99 = statistics.median(samples), statistics.quantiles(samples, n=100, method="inclusive")[-1]
        print(f"  with the page {name:<8} p50 {p50:7.3f} ms   p99 {p99:7.3f} ms   max {max(samples):7.3f} ms")
    check("Median decision with the page open", statistics.median(opened) / statistics.median(closed), "<=", 1.1)


def main():
    with Lab() as lab:
        sidecar = lab.sidecar("ui", "embedded")
        sidecar.configure("[budget]\nmax_files = 9999\nmax_mutations = 9999")
        fill(sidecar.paths.store, RECORDS)
        peer = lab.enter_context(Peer(sidecar.start().login()))
        month.do_damage(sidecar, peer, MANY_FILES)
        agents = [month.Agent(peer, f"live-{n}", "claude-code", f"/repo/{n % 8}").spend(0.5) for n in range(AGENTS)]
        address, page = lab.enter_context(serving(sidecar)), lab.enter_context(chromium()).new_page()
        views(sidecar, page, address)
        decisions(agents, page, address)
