"""The budget's question, the card's buttons and `/sidecar` in dsh's GUI."""

from playwright.sync_api import expect

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import write
from tests.gui.looks import check_readable
from tests.gui.web import PATIENT, button, shows

ASKING = PATIENT + '[budget]\naction = "ask"\nmax_files = 2'


def written(dsh):
    return sorted(file.stem for file in dsh.workspace.rglob("*.txt"))


def test_the_question_is_answered_each_way_and_the_card_shows_and_undoes_the_changes(guard, gui, dsh, model):
    guard.configure(ASKING)
    page = gui.open()

    def begin(name):
        steps = [calls(write(f"{name}{n}.txt")) for n in range(4)]
        gui.begin(model.script(f"prompt {name}", [*steps, Reply("done")]))
        expect(page.get_by_text(f"Changed: {name}0.txt, {name}1.txt.")).to_be_visible()

    def answer(label):
        page.get_by_text(label, exact=True).click()
        button(page, "Submit").click()
        return gui.next_card()

    begin("a")
    shows(answer("Allow more"), "allowed more")
    begin("b")
    shows(answer("Deny"), "denied")
    begin("c")
    card = answer("Stop the turn")
    shows(card, "stopped")
    assert written(dsh) == ["a0", "a1", "a2", "a3", "b0", "b1", "c0", "c1"]
    requests = len(model.requests)

    button(card, "Show changes").click()
    shows(card, "+++ b/c1.txt")
    check_readable(card)
    button(card, "Undo changes…").click()
    shows(card, "c0.txt", "Keep them")
    assert "c0" in written(dsh)
    button(card, "Undo these changes").click()
    shows(card, "/sidecar redo")
    assert "c0" not in written(dsh)

    gui.begin("/sidecar status")
    expect(page.get_by_text("Budget: 2 of 2").first).to_be_attached()  # dsh folds it
    assert len(model.requests) == requests
