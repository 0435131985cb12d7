import re
from decimal import Decimal

import pytest

from policies.facts import DAY_MS
from policies.record import Tokens
from tests.support.browser import browser_page

pytestmark = pytest.mark.sqlite_only

MARKUP = """</style></title>"'><img src=x onerror="document.title='ran'"><script>document.title='ran'</script>{{7*7}}"""


def sizes(page, selector, side):
    return [box.bounding_box()[side] for box in page.locator(selector).all()]


def test_the_page_draws_its_charts_to_scale_in_both_themes_and_fetches_nothing(desk):
    times = {"total_ms": 60_000, "model_ms": 30_000, "tool_ms": 20_000, "other_ms": 10_000}
    desk.record(turn=1, at=desk.rig.now - 2 * DAY_MS, **times, tokens=Tokens(100, total=100), slowest=("read 1.0s",))
    denials = {"blocked": 6, "denials": {"budget": 4, "loop": 2}}
    desk.record(turn=2, **times, **denials, tokens=Tokens(400, total=400), slowest=("bash 4.0s",))
    desk.record(turn=3, **times, unchecked=1)
    file = desk.home / "report.html"
    assert desk.run("report", "--html", file).out == f"Wrote {file}.\n"

    with browser_page() as page:
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(file.as_uri())
        assert (requests, complaints) == ([file.as_uri()], [])

        time, tokens = '[aria-label="Time per day"]', '[aria-label="Tokens per day"]'
        assert page.inner_text(f"{time} .ticks").split() == ["2min", "1min", "0"]
        [plot], [step, _] = sizes(page, f"{time} .plot", "height"), sizes(page, f"{time} .day", "width")
        parts = [plot * seconds / 120 for seconds in (30, 20, 10, 60, 40, 20)]
        assert sizes(page, f"{time} i", "height") == pytest.approx(parts, abs=1.5)
        first, last = sizes(page, f"{time} .day", "x")
        assert last - first == pytest.approx(2 * step, abs=1), "the day without turns keeps its place"
        assert sizes(page, f"{tokens} .s1", "height") == pytest.approx([plot / 4, plot], abs=1.5)
        budget, loop = sizes(page, '[aria-label="Denials by policy"] i', "width")
        bash, read = sizes(page, '[aria-label="Longest call of each tool"] i', "width")
        assert (budget / loop, bash / read) == pytest.approx((2, 4), abs=0.05)
        assert "1 call ran unchecked. sidecar turns marks them." in page.get_by_role("note").inner_text()
        assert page.inner_text("[role=note] code") == "sidecar turns"
        assert "Estimated cost\nunknown" in page.inner_text("dl")

        backgrounds = []
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.append(page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))"))
        assert backgrounds[0] > 200 > 50 > backgrounds[1]
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_markup_in_any_name_stays_text(desk):
    names = {"session": MARKUP, "project": f"/{MARKUP}", "model": MARKUP}
    desk.record(**names, slowest=(f"{MARKUP}\x1b\u202e 1.0s",), denials={MARKUP: 1})
    file = desk.home / "report.html"
    desk.run("report", "--html", file, "--project", f"/{MARKUP}")

    with browser_page(bypass_csp=True) as page:
        page.goto(file.as_uri())
        assert page.locator("img, script").count() == 0
        assert MARKUP in page.title()
        for part in ("header", "footer", '[aria-label="Denials by policy"]', '[aria-label="Projects"]'):
            assert MARKUP in page.inner_text(part)
        assert MARKUP + r"\x1b\u202e" in page.inner_text('[aria-label="Longest call of each tool"]')


def test_the_headline_counts_stops_and_what_observe_mode_let_pass(desk):
    for mode in ("enforce", "observe"):
        desk.configure(f'mode = "{mode}"\n[spend]\nmax_usd_per_prompt = 0.01')
        session = desk.rig.session(mode)
        session.step(input=1_000_000)
        session.step()
        session.end()
    desk.record(would_deny={"budget": 3})
    desk.run("report", "--since", "1y", "--html", desk.home / "report.html")

    figures = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", (desk.home / "report.html").read_text()))
    assert [figures[name] for name in ("Stops", "Would-be denials", "Would-be stops")] == ["1", "3", "1"]


def test_an_empty_page_says_why_and_a_bad_path_is_named(desk):
    file = desk.home / "report.html"
    assert "No turns yet" in desk.run("report", "--html", file).err
    assert "No turns yet" in file.read_text()
    assert "cannot write it: No such file" in desk.run("report", "--html", desk.home / "no/r.html", status=1).err


CONTRASTS = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, n) => sum + part * [0.2126, 0.7152, 0.0722][n], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  return [...document.querySelectorAll("body *")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim()))
    .map((node) => [light(getComputedStyle(node).color), light(behind(node))])
    .map((pair) => Math.max(...pair) / Math.min(...pair));
}"""
RIGHT_EDGES_OF_COSTS = """() => [...document.querySelectorAll("main *")]
  .filter((node) => !node.children.length && node.textContent.includes("$"))
  .map((node) => node.getBoundingClientRect().right)"""


@pytest.fixture
def year(desk):
    """The page for 360 days and 15 projects, with one cap at 180%."""
    caps = "[spend]\nmax_usd_per_day = 10\nmax_usd_per_month = 500"
    desk.configure(f"{caps}\n[prices.models]\ndollar = {{ input = 1, output = 1 }}")
    for day in range(1, 360):
        desk.record(
            turn=day,
            at=desk.rig.now - day * DAY_MS,
            project=f"/home/someone/code/customers/project-{day % 15}",
            harness=("dsh", "claude-code")[day % 2],
            model="deepseek-v4-flash",
            cost_usd=Decimal(day % 15 + day // 40) / 4,
            tokens=Tokens(9000, 1000, 50_000, 0, 60_000),
            total_ms=90_000,
            model_ms=60_000,
            tool_ms=30_000,
            slowest=("bash 4.0s",),
            denials={"budget": 1},
            blocked=1,
            unchecked=int(day == 1),
            failure="RATE_LIMIT" if day % 50 == 0 else "",
        )
    session = desk.rig.session(workspace="/home/someone/code/customers/project-0")
    session.step(model="dollar", input=18_000_000)
    session.end()
    desk.run("report", "--all", "--html", desk.home / "year.html")
    return (desk.home / "year.html").as_uri()


def test_a_year_leads_with_cost_goes_by_months_adds_up_and_shows_a_cap_that_is_passed(year):
    with browser_page() as page:
        page.goto(year)

        def costs(table):
            cells = page.locator(f'[aria-label="{table}"] tbody td:nth-child(2)').all_inner_texts()
            return [Decimal(cell.removeprefix("$")) for cell in cells]

        assert page.inner_text("dt") == "Estimated cost"
        assert len(set(sizes(page, "dd", "height"))) == 1 and sizes(page, "dd", "height")[0] < 40, "no figure is folded"
        assert page.get_attribute(".chart", "aria-label") == "Cost per month"
        total, months, projects = Decimal(page.inner_text("dd").removeprefix("$")), costs("Months"), costs("Projects")
        assert (len(months), len(projects)) == (13, 11)
        assert sum(months) == sum(projects) == total
        assert "(5 others)" in page.inner_text('[aria-label="Projects"] tbody tr:last-child')
        cost = '[aria-label="Cost per month"]'
        top, [plot] = int(page.inner_text(f"{cost} .ticks span").strip("$")), sizes(page, f"{cost} .plot", "height")
        assert sizes(page, f"{cost} i", "height") == pytest.approx([plot * float(m) / top for m in months], abs=1.5)

        assert page.locator('[aria-label="Cost per day"] .day').count() == 360
        page.get_by_text("Show all 360").click()
        assert sum(costs("Days")) == total

        passed, other = page.locator(".caps li").all()
        assert "Reached: $18.00 of $10.00 (180%)" in passed.inner_text()
        assert passed.bounding_box()["y"] < 500
        for style in ("color", "backgroundColor"):
            assert len({cap.evaluate(f"node => getComputedStyle(node).{style}") for cap in (passed, other)}) == 2


def test_a_narrow_screen_shows_every_cost_and_all_text_has_contrast_in_both_themes(year):
    with browser_page() as page:
        page.goto(year)
        for width in (400, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            edges = page.evaluate(RIGHT_EDGES_OF_COSTS)
            section = page.locator("section").first.bounding_box()
            assert len(edges) > 30 and max(edges) <= section["x"] + section["width"] - 16
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert min(page.evaluate(CONTRASTS)) >= 4.5
