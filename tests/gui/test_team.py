from contextlib import ExitStack

from sidecar.demo.model import Reply
from sidecar.demo.tools import write
from tests.gui.web import GO_ON, PATIENT, Gui, button, dsh_web, shows
from tests.support.dsh import Dsh
from tests.support.sidecar import Sidecar
from tests.team.conftest import Team
from tests.team.test_join import join


def test_a_joined_host_is_told_that_a_shared_cap_still_holds_and_goes_on_once_it_is_raised(
    sidecar, browser, model, tmp_path
):
    with ExitStack() as stack:
        team = stack.enter_context(Team(tmp_path / "mosquitto"))
        server = stack.enter_context(Sidecar(tmp_path / "server", team))
        server.configure(PATIENT + "[spend]\nmax_usd_per_day = 0.01")
        server.start()
        join(sidecar, team)
        dsh = stack.enter_context(Dsh(sidecar.dsh_home, tmp_path / "workspace", model))
        gui = Gui(browser, stack.enter_context(dsh_web(dsh)), stack)
        gui.open()
        costly = Reply(calls=(write("a.txt"),), usage={"input_tokens": 100, "output_tokens": 150_000})
        card = gui.send(model.script("spend", [costly]))
        shows(card, "stopped: spend cap", "on the daemon\u2019s machine")

        button(card, GO_ON).click()
        shows(card, "The work cannot go on yet: max_usd_per_day still holds.")

        server.configure(PATIENT + "[spend]\nmax_usd_per_day = 5")
        button(card, GO_ON).click()
        shows(gui.next_card(), "Whole prompt", "2 turns")
        assert [record["reason"] for record in server.turns(2)] == ["stopped", "completed"]
