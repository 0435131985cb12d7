import re
import signal
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from policies.advice import EFFECTS, SUGGESTIONS
from policies.units import dollars, duration
from sidecar.demo.model import calls
from sidecar.demo.tools import read, write
from tests.support.dsh import ROOT
from tests.support.waiting import until

# A busy machine must not turn a denial into an unchecked call.
PATIENT = "[bridge]\ndeadline_ms = 20000\n"
HOSTILE = "=<img src=x onerror=window.ran=1>\x1b[31m\u202e{cause}"
AS_TEXT = "=<img src=x onerror=window.ran=1>\ufffd[31m\ufffd{cause}"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def brightness(element, name):
    colour = element.evaluate(f"element => getComputedStyle(element).{name}")
    return sum(map(float, re.findall(r"[\d.]+", colour)[:3])) / 3


def test_the_card_has_the_turns_figures_and_accepted_advice_tightens_the_next_turn(guard, gui, model):
    guard.configure(PATIENT + "[budget]\nmax_files = 2")
    page, missing = gui.open(), calls(read("missing.txt"))
    card = gui.send(model.script("first", [calls(write("a"), write("b"), write("c")), missing, missing]))

    until(lambda: guard.turns(1)[0]["tokens"]["total"] == 5 * 120, "four steps and the title")
    [record] = guard.turns()
    model_time, tools, idle = (duration(record[part]) for part in ("modelMs", "toolMs", "otherMs"))
    for text in (
        f"Turn 1 · {duration(record['totalMs'])}",
        f"600 tokens · est. {dollars(Decimal(str(record['costUsd'])))}",
        f"Model {model_time} · 4 calls",
        f"Tools {tools} · 4 calls",
        f"Idle {idle}",
        "1 denied",
        "files would reach 3/2",
        SUGGESTIONS["retry"],
    ):
        expect(card).to_contain_text(text)
    widths = [part.bounding_box()["width"] for part in card.get_by_role("img").locator("span").all()]
    shares = [record[part] / record["totalMs"] for part in ("modelMs", "toolMs", "otherMs")]
    assert [width / sum(widths) for width in widths] == pytest.approx(shares, abs=0.01)
    assert record["denials"] == {"budget": 1}

    button(card, "Add note").click()
    card.get_by_role("textbox").fill("flaky reads")
    button(card, "Accept").dblclick()
    expect(card).to_contain_text(re.compile(f"Accepted until .*: {EFFECTS['retry']}.*Note: flaky reads"))
    second = gui.send(model.script("second", [missing, missing]))
    expect(second).to_contain_text("has failed the same way once")

    ledger = gui.ledger()
    in_force = ledger.get_by_role("region", name="In force")
    expect(in_force).to_contain_text(re.compile("Warns after 8 calls.*Accepted until.*flaky reads"))
    expect(ledger.get_by_role("listitem")).to_contain_text(["Turn 2", "Turn 1"])
    ledger.get_by_role("button", name="Turn 1").click()
    for text in ("completed", "500 in, 100 out", "budget 1", "files would reach 3/2", record["session"]):
        expect(gui.card(1)).to_contain_text(text)

    assert brightness(gui.card(1), "color") < 64
    page.emulate_media(color_scheme="dark")
    until(lambda: brightness(gui.card(1), "color") > 192, "the dark theme")

    button(in_force, "Undo").click()
    expect(in_force).to_contain_text("None accepted or muted.")
    page.get_by_role("tab", name="Chat").click()
    button(gui.card(2), "Reject").click()
    expect(gui.card(2)).to_contain_text("this advice is muted until")
    expect(gui.card(1)).to_contain_text("Turn 1")
    expect(gui.card(1)).not_to_contain_text(SUGGESTIONS["retry"])
    answers = [tuple(row.values()) for row in guard.sql("SELECT decision, turn, note FROM advice ORDER BY id")]
    assert answers == [("accept", 1, "flaky reads"), ("undo", 0, ""), ("reject", 2, "")]


def test_it_works_in_chinese_by_keyboard_and_hostile_text_stays_text(guard, gui, model):
    guard.configure(PATIENT + '[budget]\nmax_files = 1\n[guards]\nstep_gate = 2\nstep_action = "deny"')
    page = gui.open(locale="zh-CN")
    steps = [calls(write("a"), write(HOSTILE)), calls(read("missing.txt")), calls((HOSTILE, {}))]
    card = gui.send(model.script("开始", steps))
    for text in ("第 1 轮", "拦截 2 次", "出现了重试或错误", f"at {AS_TEXT}: files", f"step_gate · {AS_TEXT}"):
        expect(card).to_contain_text(text)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    button(card, "采纳").focus()
    press("Tab", "Tab", "Enter")
    expect(card.get_by_role("textbox")).to_be_focused()
    page.keyboard.insert_text(f"备注{HOSTILE}")
    press("Tab", "Enter")
    expect(button(card, "撤销")).to_be_focused()
    expect(card).to_contain_text(f"备注：备注{AS_TEXT}")
    assert card.locator("img").count() == 0

    ledger = gui.ledger("账本")
    expect(ledger.get_by_role("heading", level=3)).to_have_text(re.compile(r"\d+年\d+月\d+日星期."))
    button(ledger, "撤销").focus()
    press("Tab", "ArrowRight")
    expect(ledger.get_by_role("tab", name="全部会话")).to_have_attribute("aria-selected", "true")
    row = ledger.get_by_role("button", name=re.compile("第 1 轮 default-workspace"))
    expect(row).to_be_visible()
    press("Tab", "Enter")
    expect(gui.card(1)).to_contain_text(f"step_gate · {AS_TEXT}")
    assert (ledger.locator("img").count(), page.evaluate("window.ran")) == (0, None)
    press("Tab", "Escape")
    expect(row).to_be_focused()
    expect(row).to_have_attribute("aria-expanded", "false")
    press("Shift+Tab", "Shift+Tab", "Space")
    expect(ledger.get_by_role("heading", name="当前生效")).to_be_focused()
    expect(ledger).to_contain_text("没有已采纳或已屏蔽的建议")


def test_the_card_says_when_and_why_the_sidecar_is_not_guarding(guard, gui, model):
    guard.configure(f'mode = "observe"\n{PATIENT}[budget]\nmax_files = 1')
    page = gui.open()
    first = gui.send(model.script("observed", [calls(write("a"), write("b"))]))
    expect(first.get_by_role("status")).to_contain_text("Observe mode")
    expect(first).to_contain_text(re.compile("Would deny.*files would reach 2/1"))

    guard.configure(PATIENT)
    guard.cli("pause", "--for", "1h")
    expect(first.get_by_role("status")).to_have_text(re.compile(r"^Guarding is paused until \w+ \d+, \d\d:\d\d\."))
    guard.cli("resume")
    expect(first.get_by_role("status")).to_be_empty()

    guard.process.send_signal(signal.SIGSTOP)
    expect(first.get_by_role("status")).to_contain_text("the daemon did not answer")
    guard.kill()
    expect(first.get_by_role("status")).to_contain_text(
        f"not guarding: no connection to the broker at mqtt://127.0.0.1:{guard.port}"
    )
    button(first, "Accept").click()
    expect(first.get_by_role("alert")).to_contain_text("could not do that: no connection")
    second = gui.send(model.script("alone", [calls(write("c"), write("d"))]))
    expect(second.get_by_role("status")).to_contain_text("Tool calls run unchecked until it is back")
    expect(first.get_by_role("status")).to_have_count(0)
    expect(gui.ledger().get_by_role("status")).to_contain_text("not guarding")

    page.get_by_role("tab", name="Chat").click()
    expect(first).to_have_text("No figures while the sidecar is away.")
    guard.start()
    expect(second).to_contain_text("2 calls ran unchecked")
    expect(second.get_by_role("status")).to_be_empty()
    expect(first).to_contain_text("Would deny")


def test_the_english_advice_is_the_daemons_word_for_word():
    english = (ROOT / "bridge/web/locales/en.js").read_text()
    for group, texts in (("advice", SUGGESTIONS), ("effect", EFFECTS)):
        for kind, text in texts.items():
            assert f"'{group}.{kind}': '{text}'" in english
