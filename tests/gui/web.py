"""The real `dsh web`, and a person's moves in its page."""

import os
import re
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.dsh import DSH, QUIET_PATCH
from tests.support.waiting import until

# A busy machine must not turn a denial into an unchecked call. Nor may a test's store get the logs of earlier tests.
PATIENT = "[harness_logs]\nenabled = false\n[bridge]\ndeadline_ms = 20000\n"
GO_ON = "Allow more and go on"
TIMEOUT_MS = 90_000

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def dsh_web(dsh):
    """Gives its login URL. It is started with the patch that `sidecar install` put in its home."""
    log = dsh.home.parent / "web.log"
    patches = ("--patch", QUIET_PATCH, "--patch", dsh.home / "sidecar/web.patch.yml")
    with log.open("w") as output:
        process = subprocess.Popen(
            [DSH, "web", *patches, "--no-open", "--port", "0"],
            cwd=dsh.workspace,
            env=os.environ | dsh.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    with process:
        try:
            line = re.compile(r"(http://\S+/\?token=\S+)\n")
            yield until(lambda: line.search(log.read_text()), "dsh web", process=process, log=log)[1]
        finally:
            process.terminate()


class Gui:
    def __init__(self, browser, login_url, stack):
        self.browser, self.login_url, self.stack, self.errors = browser, login_url, stack, []

    def open(self, **options):
        """A page with a new session. `options` are Playwright's for a context, such as `locale`.

        dsh opens that session by itself. "New session" would open another a moment later, and lose what was typed.
        """
        context = self.browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options)
        self.page = self.stack.enter_context(context).new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        welcome = self.page.get_by_role("dialog").get_by_role("button", name=re.compile("^(Continue|继续)$"))
        self.page.add_locator_handler(welcome, lambda found: found.click())
        self.page.goto(self.login_url)
        self.turns = 0
        return self.page

    def begin(self, prompt):
        box = self.page.get_by_role("textbox", name=re.compile("(commands|调用指令)"))
        expect(box).to_be_editable()
        box.fill(prompt)
        self.page.get_by_role("button", name=re.compile("^(Send message|发送消息)$")).click()

    def send(self, prompt):
        """Returns the card of the turn that this starts."""
        self.begin(prompt)
        return self.next_card()

    def next_card(self):
        self.turns += 1
        expect(self.card(self.turns)).to_be_attached()
        return self.card(self.turns)

    def card(self, turn):
        return self.page.get_by_role("region", name=re.compile(f"^Sidecar(: turn {turn}|：第 {turn} 轮)$"))

    @property
    def dock(self):
        return self.page.get_by_role("region", name=re.compile("^Sidecar(: now|：当前状态)$"))

    def ledger(self, name="Ledger"):
        self.page.get_by_role("tab", name=name).click()
        return self.page.get_by_role("region", name=name, exact=True)

    def chat(self, name="Chat"):
        self.page.get_by_role("tab", name=name).click()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def shows(element, *texts):
    """Each is visible, and not merely in a folded part."""
    for text in texts:
        expect(element).to_contain_text(text, use_inner_text=True)
