import os
import subprocess
import threading
from decimal import Decimal

from playwright.sync_api import expect

from policies.record import ModelUse, Tokens, TurnRecord
from sidecar.demo.model import Reply
from sidecar.store import Store
from tests.gui.looks import check_readable
from tests.gui.web import PATIENT, button, shows
from tests.support.dsh import DSH, QUIET_PATCH
from tests.support.rig import millis
from tests.support.waiting import after, until

TURNS = 70
MINUTE_MS = 60_000


def record_a_busy_day(guard):
    """136 turns of 5 cents from 20:00 UTC on, of which four need a look, and one turn a week before."""
    troubles = {
        7: {"blocked": 3, "denials": {"budget": 3}},
        9: {"reason": "stopped", "stopped_by": "spend"},
        20: {"reason": "error", "failure": "AUTH", "resumes": 2},
        30: {"reason": "interrupted", "incomplete": True, "estimated": True},
    }
    usual = {"session": "0a1b2c3d4e", "harness": "codex", "project": "/code/shop", "reason": "completed"}
    usual |= {"cost_usd": Decimal("0.05"), "tokens": Tokens(total=40_000), "total_ms": 41_000, "model_ms": 41_000}
    guard.stop()
    with Store.open(guard.paths.store) as store, store.transaction():
        for turn in range(1, 137):
            at = millis("2026-11-09T20:00Z") + turn * MINUTE_MS
            store.turns.save("sidecar", TurnRecord(at=at, turn=turn, **usual | troubles.get(turn, {})))
        store.turns.save("sidecar", TurnRecord(at=millis("2026-11-02T12:00Z"), turn=1, **usual | {"session": "early"}))
    guard.configure(f'timezone = "UTC"\n{PATIENT}')
    guard.start()


def test_a_busy_day_is_told_by_its_totals_a_filter_and_a_date_at_any_width(guard, gui, model):
    record_a_busy_day(guard)
    page = gui.open()
    model.aside = Reply("Split the orders module")
    gui.send("hello")
    ledger = gui.ledger()
    ledger.get_by_role("tab", name="All sessions").click()
    rows = ledger.get_by_role("listitem")
    shows(rows.first, "Split the orders module")
    shows(rows.nth(1), "Turn 136 codex 0a1b2c3d shop")
    shows(ledger, "at least $6.80 136 turns · 5,440,000 tokens 1 stopped 1 failed 3 denied 1 partly recorded")
    assert not any(b"Split the orders" in file.read_bytes() for file in guard.home.iterdir() if file.is_file())

    ledger.get_by_label("Only turns that need a look").check()
    marks = [
        "interrupted partly recorded in part estimated",
        "failed: key refused resumed 2 times",
        "stopped: spend cap",
    ]
    expect(rows).to_contain_text([*marks, "3 denied"], use_inner_text=True)
    expect(rows).to_have_count(4)
    shows(ledger, "136 turns")
    stop, denial = (rows.get_by_text(text, exact=True) for text in ("stopped: spend cap", "3 denied"))
    filled = "mark => !getComputedStyle(mark).backgroundColor.includes('/')"
    assert (stop.evaluate(filled), denial.evaluate(filled)) == (True, False)
    check_readable(ledger)

    page.set_viewport_size({"width": 390, "height": 800})
    until(lambda: 300 < ledger.bounding_box()["width"] <= 390, "dsh to fold its sidebar")
    rows.nth(2).get_by_role("button").click()
    check_readable(ledger)
    for text in ("20:09", "Turn 9", "est. $0.05"):
        assert rows.nth(2).get_by_text(text).bounding_box()["height"] < 25

    ledger.get_by_label("Only turns that need a look").uncheck()
    ledger.get_by_label("Go to date").fill("2026-11-08")
    expect(ledger.get_by_role("heading", level=3)).to_have_text("Monday, November 2, 2026")
    expect(rows).to_have_count(1)

    gui.chat()
    gui.ledger()
    expect(ledger.get_by_label("Go to date")).to_have_value("2026-11-08")
    expect(ledger.get_by_role("heading", level=3)).to_have_text("Monday, November 2, 2026")


def test_older_pages_keep_up_with_new_turns_and_the_time_zone_and_say_what_failed(guard, gui):
    record_a_busy_day(guard)
    gui.open()
    gui.send("one")
    ledger = gui.ledger()
    ledger.get_by_role("tab", name="All sessions").click()
    rows, older = ledger.get_by_role("listitem"), button(ledger, "Show older turns")
    older.click()
    expect(rows).to_have_count(100)

    gui.begin("two")
    shows(rows.first, "Turn 2")
    expect(rows.filter(has_text="codex")).to_contain_text([f"Turn {turn}" for turn in range(136, 38, -1)])
    guard.configure(f'timezone = "Europe/Moscow"\n{PATIENT}')
    shows(rows.last, "23:39 Turn 39")
    shows(rows.nth(2), "01:16 Turn 136")
    shows(ledger, "Europe/Moscow", "November 10, 2026 est. $3.85 77 turns")

    guard.kill()
    shows(ledger.get_by_role("status"), "not guarding")
    older.click()
    shows(ledger.get_by_role("alert"), "could not be loaded, because the sidecar is away")
    expect(older).to_be_visible()
    guard.start()
    expect(rows).to_have_count(139)
    expect(ledger.get_by_role("alert")).to_have_count(0)


def test_a_turn_from_a_log_is_as_in_the_terminal_and_a_new_session_has_the_ledger_with_links(guard, gui):
    uses = (ModelUse("large", "", 1, Tokens(), Decimal(1200)), ModelUse("small", "", 1, Tokens(), Decimal("0.5")))
    figures = {"total_ms": 485 * MINUTE_MS, "models": uses, "model": "small", "cost_usd": Decimal("1200.5")}
    guard.stop()
    with Store.open(guard.paths.store) as store, store.transaction():
        night = TurnRecord(at=millis("2026-11-09T06:00Z"), session="night", turn=7, from_log=True, **figures)
        store.turns.save("sidecar", night)
    guard.start()
    page = gui.open()
    gui.send("hello")
    ledger = gui.ledger()
    ledger.get_by_role("tab", name="All sessions").click()

    row = ledger.get_by_role("button", name="Turn 7")
    shows(row, "from a log", "8h5m", "$1200.50")
    listed = guard.cli("turns").stdout
    assert all(text in listed for text in ("read from the harness's log", "8h5m", "$1200.50"))
    row.click()
    shows(gui.card(7), "nothing guarded it", "large ($1200.00), small ($0.50)")
    expect(button(ledger, "Open the conversation")).to_have_count(0)

    page.get_by_role("button", name="New session").first.click()
    expect(page.get_by_role("tab", name="Ledger")).to_have_count(0)
    button(page, "Ledger").click()
    shows(ledger, "Turn 7")
    ledger.get_by_role("button", name="Turn 1").click()
    check_readable(ledger)
    button(ledger, "Open the conversation").click()
    expect(page.get_by_role("tab", name="Chat")).to_have_attribute("aria-selected", "true")
    shows(gui.card(1), "Turn 1 · ")


def test_a_turn_whose_dsh_was_killed_is_marked(guard, gui, dsh, model):
    gui.open()
    gui.send("hello")
    thinking, killed = threading.Event(), threading.Event()
    prompt = model.script("doomed", [after(lambda: (thinking.set(), killed.wait(60)), Reply("late"))])
    command, env = [DSH, "headless", "--patch", QUIET_PATCH, prompt], os.environ | dsh.env
    with subprocess.Popen(command, cwd=dsh.workspace, env=env, stdin=subprocess.DEVNULL) as process:
        try:
            assert thinking.wait(90)
            until(lambda: guard.sql("SELECT * FROM running"), "the turn to be known")
        finally:
            process.kill()
    killed.set()

    ledger = gui.ledger()
    ledger.get_by_role("tab", name="All sessions").click()
    ledger.get_by_role("button", name="interrupted partly recorded").click()
    shows(ledger, "The agent went away before this turn ended. Part of it was not recorded")


def test_a_session_of_more_turns_than_open_queries_gets_every_card_and_a_ledger_in_pages(guard, gui, model):
    guard.stop()
    with Store.open(guard.paths.store) as store, store.transaction():
        for turn, end, fields in (
            (1, "2026-11-01T15:59Z", {"imported": True}),
            (2, "2026-11-01T16:00Z", {"total_ms": 125_000, "tokens": Tokens(total=1234), "cost_usd": Decimal("1.5")}),
        ):
            store.turns.save(
                "sidecar", TurnRecord(at=millis(end), session="old", turn=turn, project="C:\\a\\b", **fields)
            )
    guard.configure(f'timezone = "Asia/Shanghai"\n{PATIENT}[continue]\nmax_consecutive = 0\nmin_interval_ms = 0')
    guard.start()
    page = gui.open()
    # dsh's chat restyles the page at every event, and falls half a minute behind such a burst. So it plays unseen.
    chat_hidden = threading.Event()
    first, second, *rest = (Reply(f"part {number}", cut_off=True) for number in range(TURNS - 1))
    gui.send(model.script("long", [first, after(chat_hidden.wait, second), *rest]))
    ledger = gui.ledger()
    expect(ledger).to_be_visible()
    chat_hidden.set()
    for played in range(TURNS):  # each turn has a timeout of its own
        guard.turns(played + 3)

    rows = ledger.get_by_role("listitem")
    expect(rows.first).to_contain_text(f"Turn {TURNS}")
    expect(rows).to_have_count(50)
    ledger.get_by_role("button", name="Show older turns").click()
    expect(rows).to_have_count(TURNS)
    expect(rows.nth(50).get_by_role("button")).to_be_focused()

    ledger.get_by_role("tab", name="All sessions").click()
    ledger.get_by_role("button", name="Show older turns").click()
    expect(rows).to_have_count(TURNS + 2)
    expect(ledger.get_by_role("heading", level=3)).to_contain_text(["November 2, 2026", "November 1, 2026"])
    assert [" ".join(row.inner_text().split()) for row in rows.all()[-2:]] == [
        "00:00 Turn 2 old b 2m5s 1,234 tokens est. $1.50",
        "23:59 Turn 1 old b imported 0ms tokens unknown cost unknown",
    ]

    page.evaluate(
        """() => {
            const plain = fetch
            window.seen = { open: 0, most: 0 }
            window.fetch = (url, options) => {
                if (url !== 'api/sidecar') return plain(url, options)
                seen.most = Math.max(seen.most, ++seen.open)
                return plain(url, options).finally(() => seen.open--)
            }
        }"""
    )
    gui.chat()
    cards = page.locator(".sidecar-tail")
    expect(gui.card(TURNS)).to_be_attached()
    while (shown := cards.count()) < TURNS:  # dsh shows a long chat in pages
        page.get_by_role("button", name="Load earlier").dispatch_event("click")
        expect(cards).not_to_have_count(shown)
    expect(cards.filter(has_text="est. $")).to_have_count(TURNS)
    assert page.evaluate("seen.most") == 2
    expect(gui.card(TURNS - 1)).to_contain_text("Continued")
