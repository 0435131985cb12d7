"""One leg of the fault run: real bridges, one broker and one `on_failure` mode, through kills and a bad network."""

import json
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random

from tests.faults.properties import budget_breaches, decision_breaches, ledger_breaches
from tests.faults.relay import Relay
from tests.support.mosquitto import Mosquitto
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

AGENTS = Path(__file__).with_name("agents.js")
DEADLINE_MS = 400
LONG_S = 2 * DEADLINE_MS / 1000


def run_leg(folder, broker, on_failure, *, seed, decisions, kills):
    """Returns the leg's figures, and the breaches that it found."""
    random, faults = Random(f"{seed} {broker} {on_failure}"), Counter()
    with ExitStack() as stack:
        mosquitto = stack.enter_context(Mosquitto(folder / "mosquitto")) if broker == "mosquitto" else None
        sidecar = stack.enter_context(Sidecar(folder, mosquitto))
        sidecar.configure(f'[bridge]\ndeadline_ms = {DEADLINE_MS}\non_failure = "{on_failure}"')
        sidecar.cli("install")
        sidecar.start()
        relay = stack.enter_context(Relay(sidecar.port, Random(random.random()), LONG_S))
        agents = stack.enter_context(_start_agents(sidecar, relay, seed))
        stack.callback(agents.kill)

        def decide_more():
            target = len(relay.answered) + decisions / (kills + 1)
            until(lambda: len(relay.answered) >= target, "guarding to resume", timeout=120)

        for kill in range(kills):
            decide_more()
            if kill % 3 == 0:
                faults["freezes"] += 1
                sidecar.process.send_signal(signal.SIGSTOP)
                time.sleep(LONG_S)
                sidecar.process.send_signal(signal.SIGCONT)
            time.sleep(random.random() * LONG_S)
            name, victim = ("broker", mosquitto) if mosquitto and kill % 2 else ("daemon", sidecar)
            faults[f"kills of the {name}"] += 1
            victim.kill()
            time.sleep(random.random() * LONG_S)
            victim.start()
        decide_more()
        print("stop", file=agents.stdin, flush=True)
        report = json.loads(agents.stdout.readline())
        turns = report["turns"]
        with suppress(AssertionError):  # the properties say what is missing
            until(lambda: _completed(sidecar) >= len(turns))
        breaches = [
            *ledger_breaches(turns, relay.answered, sidecar.turns()),
            *decision_breaches(turns, sidecar.decisions()),
            *budget_breaches(turns, relay.answered),
            *["a question outlived its deadline"] * report["overdue"],
        ]
    calls = [call for turn in turns for call in turn["calls"]]
    return {
        "decisions": len(relay.answered),
        "denials by the budget": sum(d["policy"] == "budget" and d["status"] == "applied" for d in sidecar.decisions()),
        "calls left to on_failure": len(calls) - len(relay.answered),
        "turns": len(turns),
        **faults,
        **{f"messages {fate}": relay.fates[fate] for fate in ("dropped", "delayed", "doubled")},
        "longest wait, ms": round(report["longest_ms"]),
    }, breaches


def _start_agents(sidecar, relay, seed):
    folder = sidecar.dsh_home / "sidecar"
    login = folder / "bridge.json"
    login.write_text(json.dumps(json.loads(login.read_text()) | {"url": relay.url}))
    command = ["node", AGENTS, folder, str(seed), str(DEADLINE_MS)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _completed(sidecar):
    return len(sidecar.sql("SELECT id FROM turns WHERE json_extract(record, '$.reason') = 'completed'"))
