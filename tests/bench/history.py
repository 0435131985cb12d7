"""Reading 1,000,000 records beside 10,000, and decisions beside a year-long report."""

import asyncio
import io
import os
import random
import statistics
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from decimal import Decimal
from functools import partial
from itertools import count
from time import perf_counter
from unittest.mock import patch

import msgspec

from policies.facts import DAY_MS
from policies.record import ModelUse, SlowCall, Tokens, TurnRecord
from sidecar import cli
from sidecar.bus.client import connect
from sidecar.days import now_ms
from sidecar.protocol import wire
from sidecar.settings.schema import Bridge
from sidecar.store import Store
from sidecar.store.decisions import Decision
from tests.bench.lab import Lab, check

HOST = "sidecar"
SESSION_TURNS = 20
BATCH = 5000
ROUNDS = 200
PACE_S = 0.005


def fill(file, records):
    """A year of turns, with a denial in every tenth."""
    rng, now = random.Random(1), now_ms()
    with Store.open(file) as store, store.transaction():
        for first in range(0, records, BATCH):
            numbers = range(first, min(records, first + BATCH))
            turns = {n: some_turn(rng, n, now - (records - n) * 365 * DAY_MS // records) for n in numbers}
            store.turns.save_all((HOST, turn) for turn in turns.values())
            store.decisions.save([denial(turn, n + 1) for n, turn in turns.items() if turn.blocked])


def some_turn(rng, n, at):
    (number, turn), denied = divmod(n, SESSION_TURNS), n % 10 == 0
    model, tool = rng.randrange(20_000), rng.randrange(20_000)
    tokens, cost = Tokens(900, 100, 9000, 0, 10_000), Decimal("0.000444")
    return TurnRecord(
        at=at,
        session=session_id(number),
        turn=turn + 1,
        project=f"/repo/{number % 8}",
        harness="dsh",
        started_at=at - model - tool,
        total_ms=model + tool,
        model_ms=model,
        tool_ms=tool,
        tool_calls=rng.randrange(12),
        slowest=(f"bash {tool / 1000:.1f}s", "read 90ms"),
        slowest_calls=(SlowCall("bash", tool), SlowCall("read", 90)),
        models=(ModelUse(f"model-{number % 3}", "", 1, tokens, cost),),
        tokens=tokens,
        cost_usd=cost,
        blocked=int(denied),
        denials={"budget": 1} if denied else {},
    )


def denial(turn, number):
    where = (turn.at, HOST, turn.session, turn.turn, turn.project, "call", "write")
    return Decision(*where, "budget", "deny", "files would reach 13/12", {}, b"{}", "applied", number)


def session_id(number):
    return f"session-{number * 2654435761 % 2**32:08x}{number:024x}"


@asynccontextmanager
async def client(sidecar, name):
    """Yields a function that sends one message to the daemon and returns the reply."""
    login, replies = sidecar.login(), asyncio.Queue()
    topics, bridge = wire.Topics(login.prefix), f"{HOST}/{name}"

    async def send(message):
        topic = topics.query if isinstance(message, wire.Query) else topics.events
        await bus.publish(topic + bridge, msgspec.json.encode(message))
        reply = msgspec.json.decode(await asyncio.wait_for(replies.get(), 60))
        assert not reply.get("error") and not reply.get("refused"), reply
        return reply

    async with connect(login, lambda _, payload: replies.put_nowait(payload)) as bus:
        await bus.subscribe(topics.reply + bridge)
        yield send


async def timed(work):
    start = perf_counter()
    await work()
    return (perf_counter() - start) * 1000


async def compare(what, small, large, rounds=ROUNDS, at_most=2):
    pairs = [(await timed(small), await timed(large)) for _ in range(rounds)]
    short, long = map(statistics.median, zip(*pairs, strict=True))
    check(f"{what}, {long:.2f} ms against {short:.2f} ms", long / short, "<=", at_most)


async def reads(sidecars):
    async def card(send):
        answer = await send(wire.Query(1, "card", {"session": session_id(100), "turn": 11}))
        assert answer["result"]["decisions"]

    async def ledger(send):
        assert (await send(wire.Query(1, "ledger", {})))["result"]["before"]

    async def turns(sidecar):
        with patch.dict(os.environ, sidecar.env), redirect_stdout(io.StringIO()) as table:
            cli.main(["turns"])
        assert "Older turns" in table.getvalue()

    async def command(sidecar):
        sidecar.cli("turns")

    async def report(sidecar):
        assert '"type":"day"' in sidecar.cli("report", "--since", "364d", "--json").stdout

    async with AsyncExitStack() as stack:
        senders = [await stack.enter_async_context(client(sidecar, "reader")) for sidecar in sidecars]
        await compare("The card's query", *(partial(card, send) for send in senders))
        await compare("The Ledger's first page", *(partial(ledger, send) for send in senders))
    await compare("`sidecar turns`, less its start-up", *(partial(turns, sidecar) for sidecar in sidecars))
    await compare("`sidecar turns`", *(partial(command, sidecar) for sidecar in sidecars), rounds=7)
    await compare("A year's report", *(partial(report, sidecar) for sidecar in sidecars), rounds=7, at_most=3)


async def decisions(sidecar):
    numbers = count(1)

    async def decide():
        n = next(numbers)
        common = {"session": "live", "turn": 1, "at": now_ms(), "mono": n}
        call = wire.ToolCall(**common, id=n, call=f"c{n}", tool="read", digest=n)
        done = wire.ToolDone(**common, call=f"c{n - 1}", outcome="ok", digest=n)
        assert (await send({"seq": n, "events": [done, call]}))["commands"][-1]["command"] == "allow"

    async def sample(going_on):
        times = []
        while going_on(times):
            times.append(await timed(decide))
            await asyncio.sleep(PACE_S)
        return times

    async with client(sidecar, "bridge") as send:
        alone = await sample(lambda times: len(times) < ROUNDS * 2)
        # The stored sums cannot serve this filter, so it reads a third of the records.
        start, arguments = perf_counter(), [*sidecar.command, "report", "--all", "--model", "model-0", "--json"]
        report = await asyncio.create_subprocess_exec(*arguments, env=sidecar.env, stdout=subprocess.DEVNULL)
        beside = await sample(lambda _: report.returncode is None)
        seconds = perf_counter() - start
        assert report.returncode == 0
        alone += await sample(lambda times: len(times) < ROUNDS * 2)
    print(f"  A report on one model took {seconds:.1f} s, and {len(beside):,} decisions were made meanwhile.")
    for name, times in (("alone", alone), ("beside the report", beside)):
        p50, p99 = statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[-1]
        print(f"  {name:<24} p50 {p50:7.3f} ms   p99 {p99:7.3f} ms   max {max(times):7.3f} ms")
    check("Median decision beside the report", statistics.median(beside) / statistics.median(alone), "<=", 2)
    check("Slowest decision, against the deadline", max(beside) / Bridge().deadline_ms, "<=", 1)


def main(sizes=(10_000, 1_000_000)):
    with Lab() as lab:
        sidecars = [lab.sidecar(str(size), "embedded") for size in sizes]
        for sidecar, size in zip(sidecars, sizes, strict=True):
            fill(sidecar.paths.store, size)
            sidecar.configure('timezone = "Asia/Kathmandu"')  # no day of it begins on the hour
            sidecar.start()
        asyncio.run(reads(sidecars))
        asyncio.run(decisions(sidecars[-1]))
