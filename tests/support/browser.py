from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.waiting import program


@contextmanager
def chromium():
    """The Chromium on PATH.

    Playwright runs an event loop in this thread until the block ends, so `asyncio.run` fails inside it, and with
    that `rig` and `Sidecar.ask`.
    """
    executable = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser


@contextmanager
def browser_page(**options):
    """A page in `chromium`. `options` are Playwright's for a context, such as `color_scheme` or `locale`."""
    with chromium() as browser:
        yield browser.new_page(**{"viewport": {"width": 1280, "height": 900}} | options)
