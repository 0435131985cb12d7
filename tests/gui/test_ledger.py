import threading
from decimal import Decimal

from playwright.sync_api import expect

from policies.record import Tokens, TurnRecord
from sidecar.demo.model import Reply
from sidecar.store import Store
from tests.support.rig import millis
from tests.support.waiting import after

TURNS = 70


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
    guard.configure(
        'timezone = "Asia/Shanghai"\n[bridge]\ndeadline_ms = 20000\n'
        "[continue]\nmax_consecutive = 0\nmin_interval_ms = 0"
    )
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
        "00:00 Turn 2 b 2m5s 1,234 tokens est. $1.50",
        "23:59 Turn 1 b imported 0ms tokens unknown cost unknown",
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
    page.get_by_role("tab", name="Chat").click()
    cards = page.locator(".sidecar-tail")
    expect(gui.card(TURNS)).to_be_attached()
    while (shown := cards.count()) < TURNS:  # dsh shows a long chat in pages
        page.get_by_role("button", name="Load earlier").dispatch_event("click")
        expect(cards).not_to_have_count(shown)
    expect(cards.filter(has_text="est. $")).to_have_count(TURNS)
    assert page.evaluate("seen.most") == 2
    expect(gui.card(TURNS - 1)).to_contain_text("Continued")
