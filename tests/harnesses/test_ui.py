"""`sidecar ui` in Chromium, beside the real programs."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.harnesses.checks import PRICES, guard, held_session
from tests.harnesses.driver import finish
from tests.harnesses.model import Step
from tests.support.browser import chromium
from tests.support.waiting import until
from tests.ui.page import button, opened, section, serving, tiles


@pytest.mark.needs("hold", "cancel")
def test_a_held_agent_is_allowed_more_stopped_and_undone_from_the_page_and_cannot_open_it_itself(agent):
    agent.mode = agent.mode_for_holds
    agent.env |= agent.full_access
    sidecar = guard(agent, f'[spend]\nmax_usd_per_prompt = 0.35\nat_cap = "wait"\n{PRICES}')
    asks_for_the_page = f"{shlex.join(map(str, sidecar.command))} ui --no-open > tried.log 2>&1; touch begun; sleep 600"
    process = agent.start([*agent.writes(5), Step(calls=[agent.patient_shell(asks_for_the_page)])])

    with serving(sidecar) as address, chromium() as browser, opened(browser, address) as page:
        held_session(sidecar)
        expect(section(page, "Needs you")).to_contain_text("of $0.35")
        button(page, "Allow more").dblclick()
        until((agent.workspace / "begun").exists, process=process)
        expect(section(page, "Running")).to_contain_text(re.compile(r"Running a tool.*5 files changed"))
        button(section(page, "Running"), "Stop").click()
        finish(process)
        (turn,) = sidecar.turns(1)
        expect(page.get_by_text("Nothing is running.")).to_be_visible()
        tried = (agent.workspace / "tried.log").read_text()

        page.get_by_role("navigation").get_by_role("link", name="Review").click()
        page.get_by_role("link", name="stopped by you").click()
        expect(section(page, "Timeline")).to_contain_text(re.compile("Held.*Allowed.*Stopped"))
        assert float(tiles(page)["Est. cost"].strip("~$+")) == pytest.approx(float(turn["costUsd"]), abs=0.005)
        expect(section(page, "Changes")).to_contain_text("4.txt")
        button(page, "Undo the prompt").click()
        button(page.get_by_role("dialog"), "Undo").click()
        expect(page.get_by_role("dialog")).to_contain_text("Done.")

    assert "only a person may" in tried and "127.0.0.1" not in tried
    assert [each["command"] for each in sidecar.decisions()].count("grant") == 1
    assert (turn["stoppedBy"], agent.files()) == ("person", [])
