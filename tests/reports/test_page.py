import pytest

from policies.facts import DAY_MS
from policies.record import Tokens
from tests.support.browser import browser_page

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
        assert "1 call ran unchecked" in page.get_by_role("note").inner_text()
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


def test_an_empty_page_says_why_and_a_bad_path_is_named(desk):
    file = desk.home / "report.html"
    assert "No turns yet" in desk.run("report", "--html", file).err
    assert "No turns yet" in file.read_text()
    assert "cannot write it: No such file" in desk.run("report", "--html", desk.home / "no/r.html", status=1).err
