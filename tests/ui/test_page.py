"""The page in Chromium, on a real daemon with a month of records. tests/harnesses/test_ui.py has the real harnesses."""

import re
from contextlib import contextmanager
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from policies.units import dollars, span
from sidecar.harnesses import TITLES
from tests.daemon.peer import Peer
from tests.support.browser import chromium
from tests.support.sidecar import Sidecar
from tests.support.waiting import free_port
from tests.ui import month
from tests.ui.page import DESKTOP, PHONE, barriers, button, opened, section, serving, tiles

MARKUP = "<img src=x onerror=alert(1)>"
DAMAGE = "#/prompt?host=sidecar&session=damage&prompt=1"


@pytest.fixture(scope="module")
def browser():
    with chromium() as instance:
        yield instance


@contextmanager
def busy_daemon(folder):
    """A daemon with a month, some damage and three running agents, one of them held; and its page's address."""
    with Sidecar(folder) as sidecar:
        sidecar.configure(month.SETTINGS)
        month.fill(sidecar, projects=(*month.PROJECTS, MARKUP))
        with Peer(sidecar.start().login()) as peer, serving(sidecar) as sidecar.address:
            odd_files = f"echo '{MARKUP}' > '{MARKUP}'; echo x > \"$(printf 'caf\\351')\""
            sidecar.project = month.do_damage(sidecar, peer, odd_files)
            month.start_agents(peer)
            yield sidecar


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """For the tests that change nothing, since they may come in any order."""
    with busy_daemon(tmp_path_factory.mktemp("ui")) as sidecar:
        yield sidecar


@pytest.fixture
def own_busy(tmp_path):
    with busy_daemon(tmp_path) as sidecar:
        yield sidecar


def of_type(lines, kind):
    return [line for line in lines if line["type"] == kind]


def usd(number):
    return dollars(Decimal(str(number)))


def unmarked(cost):
    return cost.strip("~+?")


def test_now_agrees_with_status_and_puts_the_held_agent_first(busy, browser):
    status = busy.json("status")
    with opened(browser, busy.address) as page:
        needs, agents = section(page, "Needs you").get_by_role("listitem"), page.locator(".agent")
        expect(needs).to_have_text([re.compile(r"billing-api.*\$5\.12 of \$5\.00"), re.compile("checkout.*notes.md")])
        expect(agents).to_have_count(3)
        for row, prompt in zip(agents.all(), of_type(status, "session"), strict=True):
            expect(row).to_contain_text(TITLES[prompt["harness"]])
            expect(row).to_contain_text(f"{usd(prompt['costUsd'])} · {prompt['changedFiles']} files changed")
        gauges = section(page, "Caps and usage").locator("meter")
        shown = gauges.evaluate_all("meters => meters.map((meter) => [meter.value, meter.max])")

    (day,) = (cap for cap in of_type(status, "cap") if cap["cap"] == "max_usd_per_day")
    windows = [[window["usedPercent"], 100] for window in of_type(status, "window")]
    assert shown == [[day["spentUsd"], day["limitUsd"]], *windows] and len(windows) == 4


def test_review_agrees_with_summary_page_by_page(busy, browser):
    *lines, total = busy.json("summary", "--since", "40d")
    with opened(browser, f"{busy.address}#/review?since=40d") as page:
        figures, costs = tiles(page), page.locator(".prompt .cost")
        assert unmarked(figures["Est. cost"]) == usd(total["costUsd"])
        assert figures["Prompts finished"] == f"{total['finished']} of {total['prompts']}"
        assert figures["Files changed"] == f"{total['changedFiles']:,}"
        listed = [usd(line["costUsd"]) for line in reversed(of_type(lines, "prompt"))]
        assert [*map(unmarked, costs.all_inner_texts())] == listed

        page.get_by_role("link", name="Earlier").click()
        expect(costs).to_have_count(total["prompts"] - len(listed))
        page.locator(".prompt").last.click()
        expect(section(page, "Changes")).to_contain_text("no checkpoint")


def test_spending_agrees_with_report_and_a_bar_leads_to_its_prompts(busy, browser):
    report = busy.json("report")
    (total,) = of_type(report, "total")
    with opened(browser, f"{busy.address}#/spending") as page:
        figures = tiles(page)
        assert figures["Est. cost"] == f"~{usd(total['costUsd'])}+"
        assert (figures["Turns"], figures["Time"]) == (str(total["turns"]), span(total["totalMs"]))
        page.get_by_text("The days as a list").click()
        for kind in ("day", "project", "model", "harness"):
            bars = section(page, f"By {kind}").get_by_role("link")
            shown = dict(bars.evaluate_all("bars => bars.map((bar) => [bar.title, bar.children[1].textContent])"))
            expected = {line[kind]: usd(line["costUsd"]) for line in of_type(report, kind)}
            assert {name: unmarked(cost) for name, cost in shown.items()} == expected

        section(page, "By project").get_by_role("link", name=MARKUP).click()
        (project,) = (line for line in of_type(report, "project") if MARKUP in line["project"])
        expect(page.locator(".prompt strong")).to_have_text([MARKUP] * project["turns"])
        assert unmarked(tiles(page)["Est. cost"]) == usd(project["costUsd"])

        day = of_type(report, "day")[3]["day"]
        page.goto(f"{busy.address}#/spending")
        page.get_by_label("From").fill(day)
        page.get_by_label("To", exact=True).fill(day)
        expect(page.locator("details .bars a")).to_have_count(1)
        page.locator("canvas").click()
        expect(section(page, "Prompts")).to_be_visible()
        assert parse_qs(urlsplit(page.url).fragment.partition("?")[2]) == {"since": [day], "until": [day]}


def test_a_file_and_a_prompt_are_undone_and_redone_after_a_preview_that_names_a_conflict(own_busy, browser):
    busy = own_busy
    root, after = busy.project.root, busy.project.state()
    diff = busy.json("diff", busy.json("checkpoints", "--all")[0]["prompt"])
    with opened(browser, busy.address + DAMAGE) as page:
        files, dialog = page.locator(".files > li"), page.get_by_role("dialog")

        def agree(verb):
            button(dialog, verb).click()
            expect(dialog).to_contain_text("Done.")
            page.keyboard.press("Escape")

        expect(section(page, "Timeline")).to_contain_text("discarded changes that you had not committed")
        expect(files).to_have_count(len(diff) - 1)  # a move is one row
        expect(files.first.locator(".diff-code-insert")).to_have_text(MARKUP)
        (cart,) = (file for file in diff if file["path"] == "src/cart.py")
        expect(files.filter(has_text="src/cart.py")).to_contain_text(f"+{cart['linesAdded']} −{cart['linesDeleted']}")
        button(page, "logo.png added").click()
        expect(files.filter(has_text="logo.png")).to_contain_text("It is a binary file.")

        button(page, "Undo: caf").press("Enter")
        expect(dialog.locator(".steps li")).to_have_text([r"deletecaf\xe9"])
        assert barriers(page) == [] and busy.project.state() == after
        agree("Undo")
        assert after.keys() - busy.project.state().keys() == {b"caf\xe9"}
        expect(button(page, "Redo: caf")).to_be_focused()
        page.keyboard.press("Enter")
        agree("Redo")
        assert busy.project.state() == after

        (root / "src/cart.py").write_text("mine\n")
        button(page, "Undo the prompt").click()
        expect(dialog).to_contain_text("src/cart.py: somebody changed it since")
        (root / "logo.png").write_text("saved after the preview")
        button(dialog, "Undo").click()
        expect(dialog).to_contain_text("logo.png: somebody changed it since")
        button(dialog, "Close").click()
        assert (root / "notes.md").exists() and (root / "logo.png").exists()
        assert (root / "src/cart.py").read_text() == "mine\n"
        expect(page.locator(".need")).to_have_count(0)

        button(page, "Undo: src/cart.py").click()
        dialog.get_by_role("checkbox").check()
        agree("Undo")
        assert (root / "src/cart.py").read_text() == month.CART


@pytest.mark.parametrize(
    ("viewport", "theme", "locale", "tab"), [(DESKTOP, "light", "en-GB", "Now"), (PHONE, "dark", "zh-CN", "当前")]
)
def test_each_view_is_accessible_and_fits(busy, browser, viewport, theme, locale, tab):
    with opened(browser, busy.address, viewport=viewport, color_scheme=theme, locale=locale) as page:
        expect(page.locator(".agent").first).to_be_visible()
        page.keyboard.press("Tab")
        expect(page.get_by_role("link", name=tab)).to_be_focused()
        views = {"#/now": ".agent", "#/review?since=2d": ".prompt", DAMAGE: ".diff", "#/spending": "canvas"}
        for view, content in views.items():
            page.goto(busy.address + view)
            expect(page.locator(content).first).to_be_visible()
            assert barriers(page) == [], view


def test_a_new_person_starts_a_night_and_the_page_outlasts_the_daemon_and_its_own_server(sidecar, browser):
    sidecar.env["PATH"] = "/usr/bin:/bin"
    flags = ("--no-open", "--port", str(free_port()))
    with serving(sidecar, *flags) as first, opened(browser, first) as page:
        away = page.get_by_text("The daemon is away")
        expect(away).to_be_visible()
        for view, text in (("Review", "No agent worked"), ("Spending", "Nothing was spent"), ("Now", "Nothing needs")):
            page.get_by_role("link", name=view).click()
            expect(page.get_by_text(text)).to_be_visible()

        sidecar.start()
        expect(page.get_by_text("Nothing is running.")).to_be_visible()
        page.get_by_label("Dollars").fill("7.5")
        page.get_by_label("Until").fill("07:00")
        button(page, "Start the night").click()
        night = section(page, "Night")
        expect(night).to_contain_text(re.compile(r"07:00.*\$0\.00 of \$7\.50.*No alert URL"))
        assert of_type(sidecar.json("summary"), "night")[0]["limitUsd"] == 7.5

        sidecar.kill()
        expect(away).to_be_visible()
        expect(night).to_have_count(0)
        sidecar.start()
        button(page, "End the night").click()
        page.get_by_role("link", name="See its summary").click()
        expect(page.get_by_role("heading", name="The night, ")).to_be_visible()
        assert not of_type(sidecar.json("summary"), "night")[0]["running"]

    with browser.new_context() as context:
        page, bookmark = context.new_page(), f"{first}#/spending?since=7d"
        with serving(sidecar, *flags) as second:
            assert page.goto(bookmark).status == 403
            page.goto(second)
            button(page, "Use the dark theme").click()
            button(page, "中文").click()
            page.goto(bookmark, wait_until="commit")
            expect(page.get_by_role("link", name="7 天")).to_have_attribute("aria-current", "true")
            expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        expect(page.get_by_role("status").first).to_contain_text("sidecar ui 已退出")
