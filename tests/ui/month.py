"""Gives a daemon one person's month: a ledger, a prompt with real checkpoints, and agents that are running now."""

import os
import random
import uuid
from decimal import Decimal

from policies.facts import DAY_MS, HOUR_MS
from policies.record import ModelUse, Tokens, TurnRecord
from sidecar.days import now_ms
from sidecar.harnesses import TRAITS
from sidecar.store import Store
from tests.checkpoints.project import Project
from tests.daemon.peer import event, question

HOST = "sidecar"
MODELS = {"claude-code": "claude-opus-5-6", "codex": "gpt-6.3-astra", "dsh": "deepseek-v4-flash"}
PROJECTS = ("shop", "shop", "shop", "billing-api", "billing-api", "docs-site", "infra", "mobile-app")
SETTINGS = """timezone = "Europe/Berlin"
[spend]
max_usd_per_prompt = 5
max_usd_per_day = 60
at_cap = "wait"
[budget]
max_files = 100
max_mutations = 400
[quota]
max_week_percent = 85
"""
CART = """def total(cart, coupon=None):
    subtotal = sum(item.price for item in cart)
    if coupon:
        subtotal -= coupon.amount
    return subtotal
"""
WORK = r"""sed -i 's/price for/price * item.count for/; s/return subtotal/return max(0, subtotal)/' src/cart.py
printf 'def test_total_is_never_negative():\n    assert total([], Coupon(5)) == 0\n' > src/test_cart.py
mv src/util.py src/money.py; rm notes.md; printf '\0\1' > logo.png"""


def fill(sidecar, days=30, projects=PROJECTS):
    """Writes the ledger of the days before the last 24 hours, with a few estimated, short and failed turns."""
    rng, now, turns = random.Random(7), now_ms(), []
    for back in range(1, days):
        for _ in range(rng.randrange(3) if back % 7 in (2, 3) else rng.randrange(6, 20)):
            turns.append(_turn(rng, now - back * DAY_MS - rng.randrange(1000, 12 * HOUR_MS), projects))
    with Store.open(sidecar.paths.store) as store, store.transaction():
        store.turns.save_all((HOST, turn) for turn in turns)


def _turn(rng, at, projects):
    harness = rng.choice(["claude-code", *MODELS])
    session, model_ms, tool_ms = str(uuid.UUID(int=rng.getrandbits(128))), *rng.sample(range(20_000, 900_000), 2)
    cost = Decimal(model_ms * (1 if harness == "dsh" else 6)) / 1_000_000
    tokens, failed = Tokens(9000, 4000, model_ms, 0, model_ms + 13_000), rng.random() < 0.04
    return TurnRecord(
        at=at,
        session=session,
        root=session,
        turn=1,
        prompt=1,
        host=HOST,
        harness=harness,
        project=f"/home/ada/{rng.choice(projects)}",
        started_at=at - model_ms - tool_ms,
        total_ms=model_ms + tool_ms,
        model_ms=model_ms,
        tool_ms=tool_ms,
        model=MODELS[harness],
        models=(ModelUse(MODELS[harness], "", 12, tokens, cost),),
        tokens=tokens,
        cost_usd=cost,
        changed_files=rng.randrange(25),
        week_percent=None if harness == "dsh" else round(float(cost) / 5, 2),
        reason="error" if failed else "completed",
        failure="SERVER" * failed,
        estimated=harness == "codex" and rng.random() < 0.06,
        incomplete=rng.random() < 0.005,
    )


class Agent:
    """One session's first prompt, as a bridge would report it."""

    def __init__(self, peer, session, harness, project, minutes=0):
        self.peer, self.session, self.harness, self._began = peer, session, harness, now_ms() - minutes * 60_000
        abilities = sorted(TRAITS[harness].abilities | {"step"})
        start = {"session": session, "at": self._began}
        opening = event("session", workspace=project, harness=harness, abilities=abilities, **start)
        peer.send(opening, event("message", kind="person", **start), event("turn_start", **start))

    def tell(self, kind, make=event, **fields):
        return self.peer.send(make(kind, session=self.session, mono=now_ms() - self._began, **fields))

    def spend(self, usd, changed=()):
        """Takes a step, and asks for the next."""
        model, spent_ms = MODELS[self.harness], (now_ms() - self._began) * 9 // 10
        self.tell("model_done", model=model, input=1000, output=500, ms=spent_ms, stated_cost=round(usd * 1e9))
        self.tell("changes", paths=list(changed))
        self.tell("step", question, model=model)
        return self

    def read_windows(self, five_hours, week):
        windows = ((5 * HOUR_MS, five_hours, 2 * HOUR_MS), (7 * DAY_MS, week, 3 * DAY_MS))
        readings = [{"length_ms": ms, "used_percent": used, "resets_at": now_ms() + left} for ms, used, left in windows]
        self.tell("windows", readings=readings)
        return self


def start_agents(peer):
    Agent(peer, "held", "claude-code", "/home/ada/billing-api", 47).read_windows(42, 61).spend(5.12, "abcdefghijk")
    Agent(peer, "busy", "codex", "/home/ada/docs-site", 12).read_windows(18, 73).spend(1.37, "abcd")
    Agent(peer, "new", "dsh", "/home/ada/infra", 3).spend(0.08)


def do_damage(sidecar, peer, more=":"):
    """Plays a prompt that mends a function, and deletes the person's notes. `more` is a further command of its."""
    project = Project(sidecar.user_home, "checkout")
    project.data = sidecar.paths.data
    project.sh("git init -q; mkdir src; echo 'CENTS = 100' > src/util.py; echo 'Ask Bo about VAT' > notes.md")
    (project.root / "src/cart.py").write_text(CART)
    agent = Agent(peer, "damage", "claude-code", os.fspath(project.root), 9)
    prompt = project.begin("damage")
    with project.call(prompt):
        project.sh(f"{WORK}\n{more}")
    project.checkpoints.end_prompt(prompt)
    agent.spend(2.41, ["src/cart.py", "src/test_cart.py", "src/money.py", "logo.png"])
    agent.tell("tool_call", question, call="c", tool="Bash", digest=1, text={"command": "git clean -f"})
    agent.tell("changes", call="c", paths=["notes.md"], discarded=["notes.md"], undo=prompt.id)
    agent.tell("tool_done", call="c", outcome="ok")
    agent.tell("turn_end", reason="completed")
    return project
