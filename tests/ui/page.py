"""Runs `sidecar ui`, and opens its page in a browser."""

import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.dsh import ROOT

AXE = ROOT / "bridge/node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
PATIENT_MS = 60_000

expect.set_options(timeout=PATIENT_MS)


@contextmanager
def serving(sidecar, *flags, env=None):
    """Yields the address that `sidecar ui` prints."""
    command = [*sidecar.command, "ui", *(flags or ("--no-open", "--port", "0"))]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=sidecar.env | (env or {}), text=True, **pipes) as server:
        try:
            address = server.stdout.readline().strip()
            assert address, server.stderr.read()
            yield address
        finally:
            server.terminate()
        printed = server.communicate(timeout=60)[1]
        assert server.returncode == 0 and "Traceback" not in printed, printed


@contextmanager
def opened(browser, address, **options):
    """Yields the page. It may raise no error, break no rule of its content policy, and fetch nothing from elsewhere."""
    origin, faults = address[: address.index("/", len("http://"))], []
    with browser.new_context(**{"viewport": DESKTOP, "locale": "en-GB"} | options) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENT_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(address)
        yield page
    assert faults == []


def section(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(place, name):
    return place.get_by_role("button", name=name)


def tiles(page):
    """Returns the figures at the top of a view, by name."""
    expect(page.locator(".tiles")).to_be_visible()
    return dict(zip(*(page.locator(f".tiles {part}").all_inner_texts() for part in ("dt", "dd")), strict=True))


def barriers(page):
    """Returns what axe finds against accessibility, and says if the page is wider than its window."""
    expect(page.locator(".loading")).to_have_count(0)
    page.evaluate(f"() => {{ if (!window.axe) {{ {AXE.read_text()} }} }}")
    found = page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })")["violations"]
    too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return [(each["id"], each["nodes"][0]["html"]) for each in found] + ["too wide"] * too_wide
