import os
import re
import subprocess
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.dsh import DSH, QUIET_PATCH
from tests.support.waiting import until

expect.set_options(timeout=30_000)


class Gui:
    """The real `dsh web`, started with the patch that `sidecar install` put in its home."""

    def __init__(self, dsh, stack):
        self.stack, self.errors, self.sent = stack, [], 0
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
        stack.enter_context(process)
        stack.callback(process.terminate)
        login_line = re.compile(r"(http://\S+/)\?token=\S+\n")
        found = until(lambda: login_line.search(log.read_text()), "dsh web", timeout=90, process=process, log=log)
        self.login_url, self.url = found[0].strip(), found[1]

    def open(self, **options):
        self.page = self.stack.enter_context(browser_page(**options))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(self.login_url)
        self.page.get_by_role("button", name=re.compile("^(Continue|继续)$")).click()
        return self.page

    def send(self, prompt):
        """Returns the card of the turn that this starts."""
        box = self.page.get_by_role("textbox", name=re.compile("(commands|调用指令)"))
        expect(box).to_be_editable()
        box.fill(prompt)
        self.page.get_by_role("button", name=re.compile("^(Send message|发送消息)$")).click()
        self.sent += 1
        expect(self.card(self.sent)).to_be_attached()
        return self.card(self.sent)

    def card(self, turn):
        return self.page.get_by_role("region", name=re.compile(f"^Sidecar(: turn {turn}|：第 {turn} 轮)$"))

    def ledger(self, name="Ledger"):
        self.page.get_by_role("tab", name=name).click()
        return self.page.get_by_role("region", name=name, exact=True)


@pytest.fixture
def gui(guard, dsh):
    with ExitStack() as stack:
        instance = Gui(dsh, stack)
        yield instance
        assert instance.errors == []
