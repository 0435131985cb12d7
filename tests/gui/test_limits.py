"""What the GUI says at a limit or a provider's fault, and how the person goes on."""

import re
import threading

from playwright.sync_api import expect

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import subagent, write
from tests.gui.looks import check_readable
from tests.gui.web import GO_ON, PATIENT, button, shows
from tests.support.dsh import ROOT
from tests.support.waiting import after

COSTLY = Reply(calls=(write("costly.txt"),), usage={"input_tokens": 100, "output_tokens": 150_000})


def written(dsh):
    return sorted(file.name for file in dsh.workspace.rglob("*.txt"))


def test_in_chinese_like_denials_and_a_stop_are_worded_once_and_the_button_goes_on(guard, gui, dsh, model):
    guard.configure(PATIENT + "[budget]\nmax_files = 1\n[stop]\nafter_denials = 5")
    page = gui.open(locale="zh-CN")
    card = gui.send(model.script("写文件", [calls(write(f"{name}.txt")) for name in "abcdefg"]))
    shows(card, "已终止：连续被拦截", "最近 5 步中的每次调用都被拦截了。发送新消息即可继续。")
    shows(card, "已拦截 ×5", "b.txt，c.txt，d.txt，另有 2 项", "2 个文件（上限 1）")
    assert set(re.findall(r"[A-Za-z]{4,}", card.inner_text())) <= {"token"}
    page.set_viewport_size({"width": 390, "height": 800})
    check_readable(card)

    button(card, "追加额度并继续").dblclick()
    shows(gui.next_card(), "整个请求", "2 轮")
    shows(card, "已为这个请求追加：1 个文件")
    expect(button(page, "追加额度并继续")).to_have_count(0)
    assert written(dsh) == ["a.txt", "g.txt"]
    assert "我已追加额度" in str(model.requests[-1]["messages"])
    assert [record["prompt"] for record in guard.turns(2)] == [1, 1]
    assert [decision["command"] for decision in guard.decisions()].count("grant") == 1


def test_a_stop_at_a_cap_tells_of_a_refused_settings_file_and_the_button_grants_money(guard, gui, dsh, model):
    guard.configure(PATIENT + "[spend]\nmax_usd_per_day = 0.01")
    gui.open()
    card = gui.send(model.script("spend", [COSTLY]))
    shows(card, "stopped: spend cap", "and the cap is $0.01", "sidecar config set spend.max_usd_per_day 0.")
    expect(card.get_by_text("and the cap is")).to_have_count(1)

    guard.configure(PATIENT + "[spend]\nmax_usd_per_day = $10")
    again = gui.send(model.script("again", [calls(write("more.txt"))]))
    shows(again, "stopped: spend cap", "Your settings file was refused", f"{guard.paths.settings}: not valid TOML")
    shows(again, "line 6")
    check_readable(again)
    expect(button(card, GO_ON)).to_have_count(0)

    shows(again, "at a spend cap, $1.00")
    button(again, GO_ON).click()
    shows(gui.next_card(), "Whole prompt")
    shows(again, "allowed more: 12 files, 24 changes, $1.00")
    assert written(dsh) == ["costly.txt", "more.txt"]

    guard.configure(PATIENT + "[spend]\nmax_usd_per_day = 5")
    expect(card).not_to_contain_text("sidecar config set", use_inner_text=True)


def test_the_button_outlasts_a_subagents_report_and_grants_once_while_another_runs(guard, gui, model):
    guard.configure(PATIENT + "[budget]\nmax_files = 1")
    page, quick, slow = gui.open(), threading.Event(), threading.Event()
    helpers = [
        subagent(model.script(name, [after(lambda go=go: go.wait(200), Reply("done"))]))
        for name, go in (("quick", quick), ("slow", slow))
    ]
    first = gui.send(model.script("share", [calls(write("a.txt"), write("b.txt"), *helpers)]))
    shows(first, GO_ON)
    quick.set()
    report = gui.next_card()
    shows(report, "Whole prompt", "Denied change budget · b.txt", GO_ON)

    button(report, GO_ON).press("Enter")
    last = gui.next_card()
    shows(last, "4 turns · 1 subagent")
    expect(report).to_be_focused()
    expect(button(page, GO_ON)).to_have_count(0)
    assert [decision["command"] for decision in guard.decisions()].count("grant") == 1

    shows(gui.send("something else"), "Turn 4")
    slow.set()
    shows(last, "5 turns · 2 subagents")
    gui.next_card()


def test_a_held_step_shows_while_it_lasts_and_the_button_frees_it(guard, gui, model):
    guard.configure(PATIENT + '[spend]\nmax_usd_per_prompt = 0.01\nat_cap = "wait"')
    gui.open()
    gui.begin(model.script("held", [COSTLY]))
    shows(gui.dock, "The work is on hold. This prompt spent about $", "and the cap is $0.01")
    check_readable(gui.dock)

    ledger = gui.ledger()
    row = ledger.get_by_role("region", name="Running now").get_by_role("button", name="Turn 1")
    shows(row, "held", re.compile(r"est\. \$0\.(09|18)"))  # twice as much in DeepSeek's peak hours
    guard.kill()
    shows(gui.dock, "The work is on hold. It stays held until the sidecar is back")
    row.click()
    shows(ledger, "Its decisions could not be loaded, because the sidecar is away")
    guard.start()
    shows(gui.card(1), "Held work goes on once more is allowed")
    button(ledger, "Open the conversation").click()
    expect(ledger).to_have_count(0)

    button(gui.dock, GO_ON).press("Enter")
    card = gui.next_card()
    shows(card, "Held", "This prompt was allowed more")
    expect(card).not_to_contain_text("Held work goes on")
    expect(gui.dock).to_have_count(0)
    expect(gui.page.locator(".sidecar-dock")).to_be_focused()
    assert [record["reason"] for record in guard.turns(1)] == ["completed"]


def test_a_held_subagent_is_freed_from_its_own_view(guard, gui, model):
    guard.configure(PATIENT + '[spend]\nmax_usd_per_prompt = 0.01\nat_cap = "wait"')
    page = gui.open()
    gui.send(model.script("delegate", [calls(subagent(model.script("help", [after(lambda: guard.turns(1), COSTLY)])))]))
    shows(gui.dock, "The work is on hold.")
    page.get_by_role("button", name="1 subagent").click()
    page.get_by_role("treeitem", name="A helper").last.click()
    expect(page.get_by_role("button", name="Scripted session", exact=True)).to_be_visible()  # the way back up

    button(gui.dock, GO_ON).click()
    assert [record["reason"] for record in guard.turns(3)] == ["completed"] * 3
    assert [decision["command"] for decision in guard.decisions()].count("grant") == 1


def test_a_resume_shows_while_it_waits_and_a_failed_turn_gives_its_cause(guard, gui, model):
    guard.configure(PATIENT + "[resume]\nfirst_wait_ms = 5000\nmax_wait_ms = 5000")
    gui.open()
    seen = threading.Event()
    gui.begin(model.script("outage", [lambda request: Reply(status=401 if seen.is_set() else 503)] * 100))
    shows(gui.dock, re.compile(r"provider failed \(server error, HTTP 503\)\. The sidecar tries again at \d\d:\d\d"))
    seen.set()

    card = gui.next_card()
    shows(card, "failed: key refused", "This turn failed: key refused (AUTH)", re.compile("resumed (once|\\d times)"))
    expect(button(card, GO_ON)).to_have_count(0)


def test_a_plugins_denial_keeps_its_own_text_and_a_persons_stop_can_be_taken_back(guard, gui, model, tmp_path):
    info = tmp_path / "protect-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: protect\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dsh_sidecar.policies]\nprotect = sidecar_protect:POLICY\n")
    guard.stop()
    guard.configure(f'plugins = ["protect"]\n{PATIENT}')
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT / 'examples/protect'}"}
    guard.start(env=env)
    gui.open()
    shown = threading.Event()
    hang = after(lambda: (guard.cli("stop", "--all", env=env), shown.wait(60)), Reply("late"))
    card = gui.send(model.script("lock", [calls(write("a.lock")), hang]))
    shown.set()
    shows(card, "a.lock is protected. This call did not run.", "stopped: by a person", "A person stopped this")

    button(card, GO_ON).click()
    shows(gui.next_card(), "Whole prompt")
    assert [record["reason"] for record in guard.turns(2)] == ["stopped", "completed"]
