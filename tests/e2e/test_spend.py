import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from sidecar.demo.model import Reply
from sidecar.demo.tools import read, subagent
from tests.support.dsh import events, said_by, stop_message
from tests.support.waiting import after

# A cent a token at every hour, so that no figure depends on when the test runs.
PRICES = "[prices.models]\ndeepseek-v4-flash = { input = 0, output = 10000 }\n"
PRICES += "deepseek-flash = { input = 0, output = 10000 }\n"


def costing(cents, *uses, text="", context=0):
    return Reply(text or ("" if uses else "done"), uses, usage={"input_tokens": context, "output_tokens": cents})


def work(dsh, cents):
    """Healthy work without end: each step reads a new file."""
    for n in itertools.count():
        (dsh.workspace / f"f{n}").write_text(f"{n}")
        yield costing(cents, read(f"f{n}"), text="Reading the next file.")


def billed(model):
    return sum(Decimal(reply.usage["output_tokens"]) for reply in model.served) / 100


def metered(guard):
    return sum(Decimal(str(turn["costUsd"])) for turn in guard.turns())


def test_a_prompt_cap_holds_across_the_tree_of_subagents(guard, dsh, model):
    guard.configure(f"{PRICES}[spend]\nmax_usd_per_prompt = 5")
    model.aside = costing(0, text="A title")
    both_asked = threading.Barrier(2)
    two_dollars = after(both_asked.wait, costing(200, read("anything")))
    tasks = [model.script(name, [two_dollars, *[costing(0, read(f"{name}{n}")) for n in range(2)]]) for name in "ab"]
    done = dsh.headless(model.script("go", [costing(100, *map(subagent, tasks)), *[costing(0)] * 3]))

    assert done.returncode == 1 and "about $5.00 of $5.00 spent by this prompt" in done.stderr
    assert metered(guard) == billed(model) == 5
    assert "stopped" in [turn["reason"] for turn in guard.turns() if turn["parent"]]


def test_the_model_is_told_at_80_percent_and_raising_the_cap_takes_effect_at_once(guard, dsh, model):
    guard.configure(f"{PRICES}[spend]\nmax_usd_per_session = 1")
    harness = dsh.sdk()
    session = harness.start_session()
    result = session.run(model.script("work", work(dsh, 10)))
    [notice] = said_by(result, "sidecar")
    assert "about $0.80 of $1.00" in notice and len(model.requests) == 10
    assert "about $1.00 of $1.00" in stop_message(result)
    [remedy] = events(result, "command/done")
    assert "`sidecar config set spend.max_usd_per_session 2`" in remedy["text"]

    assert stop_message(session.run("are you there?")) and len(model.requests) == 10
    guard.configure(f"{PRICES}[spend]\nmax_usd_per_session = 2")
    assert session.run(model.script("finish", [costing(1)])).finish_reason == "completed"
    assert "are you there?" in str(model.requests[-1]["messages"])
    assert "config set" not in str(model.requests[-1]["messages"])


def test_titles_and_compactions_are_charged_once(guard, dsh, model):
    guard.configure(PRICES)
    model.aside = costing(7, text="A summary")
    (dsh.workspace / "big").write_text("a line of the file\n" * 1500)
    steps = [costing(1, read("big", offset=n + 1), context=990_000 * (n == 5)) for n in range(7)]
    patch = dsh.home / "keep-little.yml"
    patch.write_text("- {id: compaction-basic, config: {retainTokens: 100}}")
    assert dsh.headless(model.script("work", [*steps, costing(1)]), [patch]).returncode == 0

    assert model.served.count(model.aside) >= 2, "a title and a compaction"
    [turn] = guard.turns(1)
    assert metered(guard) == billed(model) and turn["modelCalls"] == len(model.requests)


def test_two_dsh_processes_share_a_day_cap_that_survives_a_restart(broker, guard, dsh, model):
    guard.configure(f"{PRICES}[spend]\nmax_usd_per_day = 3")
    both_running = threading.Barrier(2)
    first = after(both_running.wait, costing(7, read("anything")))
    prompts = [model.script(name, itertools.chain([first], work(dsh, 7))) for name in ("one", "two")]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda prompt: dsh.sdk().run(prompt), prompts))

    assert all("max_usd_per_day" in stop_message(result) for result in results)
    guard.turns(2)
    assert metered(guard) == billed(model)
    assert 3 <= billed(model) < 3 + 2 * Decimal("0.07")

    guard.kill()
    guard.start()
    assert "max_usd_per_day" in stop_message(dsh.sdk().run("anything"))
