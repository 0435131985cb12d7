import re
import signal
import threading
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from policies.advice import EFFECTS, SUGGESTIONS
from policies.units import dollars, duration
from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import read, subagent, write
from tests.gui.looks import check_readable
from tests.gui.web import GO_ON, PATIENT, button, shows
from tests.support.waiting import after, until

HOSTILE = "=<img src=x onerror=window.ran=1>\x1b[31m\u202e{cause}"
AS_TEXT = "=<img src=x onerror=window.ran=1>\ufffd[31m\ufffd{cause}"


def cost_of(records):
    return dollars(sum(Decimal(str(record["costUsd"])) for record in records))


def brightness(element, name):
    colour = element.evaluate(f"element => getComputedStyle(element).{name}")
    return sum(map(float, re.findall(r"[\d.]+", colour)[:3])) / 3


def test_the_card_has_the_turns_figures_and_accepted_advice_tightens_the_next_turn(guard, gui, model):
    guard.configure(PATIENT + "[budget]\nmax_files = 2")
    page, missing = gui.open(), calls(read("missing.txt"))
    card = gui.send(model.script("first", [calls(write("a.txt"), write("b.txt"), write("c.txt")), missing, missing]))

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
        "3 files, with a limit of 2",
        "files would reach 3/2",
        SUGGESTIONS["retry"],
    ):
        expect(card).to_contain_text(text)
    widths = [part.bounding_box()["width"] for part in card.get_by_role("img").locator("span").all()]
    shares = [record[part] / record["totalMs"] for part in ("modelMs", "toolMs", "otherMs")]
    assert [width / sum(widths) for width in widths] == pytest.approx(shares, abs=0.01)
    assert record["denials"] == {"budget": 1}

    button(card, "Add note").click()
    card.get_by_role("textbox").press("Escape")
    expect(card.get_by_role("textbox")).to_have_count(0)
    expect(button(card, "Accept")).to_be_focused()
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
    for text in ("completed", "500 in, 100 out", "change budget 1", "files would reach 3/2", record["session"]):
        expect(gui.card(1)).to_contain_text(text)

    assert brightness(gui.card(1), "color") < 64
    page.emulate_media(color_scheme="dark")
    until(lambda: brightness(gui.card(1), "color") > 192, "the dark theme")

    button(in_force, "Undo").click()
    expect(in_force).to_contain_text("None accepted or muted.")
    gui.chat()
    button(gui.card(2), "Reject").click()
    expect(gui.card(2)).to_contain_text("this advice is muted until")
    expect(gui.card(1)).to_contain_text("Turn 1")
    expect(gui.card(1)).not_to_contain_text(SUGGESTIONS["retry"])
    answers = [tuple(row.values()) for row in guard.sql("SELECT decision, turn, note FROM advice ORDER BY id")]
    assert answers == [("accept", 1, "flaky reads"), ("undo", 0, ""), ("reject", 2, "")]


def test_it_works_in_chinese_by_keyboard_and_hostile_text_stays_text(guard, gui, model):
    guard.configure(PATIENT + '[budget]\nmax_files = 1\n[guards]\nstep_gate = 2\nstep_action = "deny"')
    page = gui.open(locale="zh-CN")
    steps = [calls(write("a.txt"), write(HOSTILE)), calls(read("missing.txt")), calls((HOSTILE, {}))]
    card = gui.send(model.script("开始", steps))
    for text in ("第 1 轮", "拦截 2 次", "出现了重试或错误", f"改动额度 · {AS_TEXT}", f"步数闸门 · {AS_TEXT}"):
        expect(card).to_contain_text(text)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    button(card, "采纳").focus()
    press("Tab", "Tab", "Enter")
    expect(card.get_by_role("textbox")).to_be_focused()
    page.keyboard.insert_text(f"备注{HOSTILE}")
    press("Enter")
    expect(button(card, "撤销")).to_be_focused()
    expect(card).to_contain_text(f"备注：备注{AS_TEXT}")
    assert card.locator("img").count() == 0

    ledger = gui.ledger("账本")
    expect(ledger.get_by_role("heading", level=3)).to_have_text(re.compile(r"\d+年\d+月\d+日星期."))
    button(ledger, "撤销").focus()
    press("Tab", "ArrowRight")
    expect(ledger.get_by_role("tab", name="全部会话")).to_have_attribute("aria-selected", "true")
    row = ledger.get_by_role("button", name=re.compile("第 1 轮 Scripted session default-workspace"))
    expect(row).to_be_visible()
    ledger.get_by_label("跳转到日期").focus()
    while not row.evaluate("row => row === document.activeElement"):  # a date has several stops
        press("Tab")
    press("Enter")
    expect(gui.card(1)).to_contain_text(f"步数闸门 · {AS_TEXT}")
    assert (ledger.locator("img").count(), page.evaluate("window.ran")) == (0, None)
    press("Tab", "Escape")
    expect(row).to_be_focused()
    expect(row).to_have_attribute("aria-expanded", "false")
    button(ledger, "撤销").press("Space")
    expect(ledger.get_by_role("heading", name="当前生效")).to_be_focused()
    expect(ledger).to_contain_text("没有已采纳或已屏蔽的建议")


def test_the_card_says_when_and_why_the_sidecar_is_not_guarding(guard, gui, model):
    guard.configure(f'mode = "observe"\n{PATIENT}[budget]\nmax_files = 1')
    gui.open()
    first = gui.send(model.script("observed", [calls(write("a.txt"), write("b.txt"))]))
    expect(first.get_by_role("status")).to_contain_text("Observe mode")
    expect(first).to_contain_text(re.compile("only observed.*Would deny.*files would reach 2/1"))
    expect(button(first, GO_ON)).to_have_count(0)
    expect(button(first, "Accept")).to_have_count(0)

    guard.configure(PATIENT)
    guard.cli("pause", "--for", "1h", "--no-keep-caps")
    expect(first.get_by_role("status")).to_have_text(re.compile(r"^Guarding is paused until \w+ \d+, \d\d:\d\d\."))
    missing = calls(read("missing.txt"))
    second = gui.send(model.script("paused", [missing]))
    shows(second, "guards paused", "Spend caps are lifted too")
    guard.cli("resume")
    expect(second.get_by_role("status")).to_be_empty()

    guard.process.send_signal(signal.SIGSTOP)
    expect(second.get_by_role("status")).to_contain_text("the daemon did not answer")
    guard.kill()
    expect(second.get_by_role("status")).to_contain_text(
        f"no connection to the broker at mqtt://127.0.0.1:{guard.port}"
    )
    button(second, "Reject").click()
    expect(second.get_by_role("alert")).to_contain_text("could not do that")
    guard.start()
    expect(second.get_by_role("alert")).to_have_count(0)
    ledger = gui.ledger()
    shows(ledger, "Turn 2 guards paused", "Turn 1 would deny only observed")
    ledger.get_by_label("Only turns that need a look").check()
    expect(ledger.get_by_role("listitem")).to_have_text([re.compile("Turn 1")])


def test_a_daemon_that_dies_in_the_first_turn_is_warned_of_while_the_turn_runs(guard, gui, model):
    gui.open()
    warned, writes = threading.Event(), calls(write("c.txt"), write("d.txt"))
    gui.begin(model.script("alone", [after(lambda: (guard.kill(), warned.wait(60)), writes)]))
    shows(gui.dock, "not guarding: it has stopped, or cannot be reached. Tool calls run unchecked until it is back")
    assert "mqtt" not in gui.dock.inner_text()
    check_readable(gui.dock)
    warned.set()

    first = gui.next_card()
    shows(first.get_by_role("status"), "not guarding")
    second = gui.send("again")
    expect(first).to_have_text("No figures while the sidecar is away.")
    shows(gui.ledger().get_by_role("status"), "not guarding")
    gui.chat()
    guard.start()
    shows(first, "2 calls ran unchecked")
    expect(second.get_by_role("status")).to_be_empty()


def test_a_subagents_cost_and_denials_show_on_the_card_and_in_this_sessions_ledger(guard, gui, model):
    guard.configure(PATIENT + "[budget]\nmax_files = 1")
    gui.open()
    writes = (write("a.txt"), write("b.txt"), write("c.txt"))
    costly = Reply(calls=writes, usage={"input_tokens": 100, "output_tokens": 150_000})
    parent_rests = after(lambda: guard.turns(1), costly)
    first = gui.send(model.script("delegate", [calls(subagent(model.script("help", [parent_rests])))]))
    last = gui.next_card()
    shows(last, "Whole prompt", "3 turns")

    records = guard.turns(3)
    helper = [record for record in records if record["parent"]]
    assert helper[0]["costUsd"] > 0.01
    shows(last, f"Whole prompt · est. {cost_of(records)}", f"1 subagent ({cost_of(helper)})", "2 denied", "Denied ×2")
    shows(last, "subagent · change budget · b.txt, c.txt", GO_ON)
    expect(first).not_to_contain_text("Whole prompt")

    ledger = gui.ledger()
    shows(ledger.get_by_role("listitem").filter(has_text="subagent"), "2 denied", f"est. {cost_of(helper)}")
    shows(ledger, f"est. {cost_of(records)}", "3 turns")


def test_a_continued_reply_is_summed_up_on_its_last_card_and_a_branch_inherits_no_card(guard, gui, model):
    page = gui.open()
    gui.begin(model.script("essay", [Reply(f"part {number}", cut_off=True) for number in range(3)]))
    cards = [gui.next_card() for _ in range(4)]
    shows(cards[3], "4 turns", "The sidecar began this turn, to continue a reply that was cut off.")
    shows(cards[3], f"Whole prompt · est. {cost_of(guard.turns(4))}")
    for card in cards[:3]:
        shows(card, "The sidecar asked the model to continue.")
        expect(card).not_to_contain_text("Whole prompt")
        expect(card).not_to_contain_text(SUGGESTIONS["model"])
        expect(card).not_to_contain_text(SUGGESTIONS["idle"])
    expect(page.locator(".sidecar-tail").get_by_role("button")).to_have_count(0)

    button(page, "Branch into a new conversation").last.click()
    expect(page.locator(".sidecar-tail")).to_have_count(0)
    shows(gui.send("in the branch"), "Turn 5", "est. $")
    expect(page.locator(".sidecar-tail")).to_have_count(1)


def test_accepted_advice_claims_nothing_once_the_guards_are_off(guard, gui, model):
    gui.open()
    guard.cli("advice", "accept", "model")
    card = gui.send(model.script("slip", [calls(read("missing.txt"))]))
    expect(button(card, "Accept")).to_be_visible()

    guard.configure(PATIENT + "[guards]\nenabled = false")
    expect(card.get_by_role("button")).to_have_count(0)
    shows(card, SUGGESTIONS["retry"])
    in_force = gui.ledger().get_by_role("region", name="In force")
    shows(in_force, "Off.", "but it changes nothing under the present settings")
    expect(in_force).not_to_contain_text(re.compile("denies", re.IGNORECASE))
