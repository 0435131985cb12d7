"""Which turns and checkpoints the page is given for a prompt."""

import pytest

from sidecar.ui import changes, review
from tests.checkpoints.project import Project
from tests.daemon.peer import Peer, event
from tests.support.sidecar import Sidecar


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_each_prompt_of_a_session_gets_its_own_turns_and_changes(tmp_path, database, monkeypatch):
    project = Project(tmp_path)
    with Sidecar(tmp_path, database=database) as sidecar, Peer(sidecar.start().login()) as peer:
        project.data = sidecar.paths.data
        peer.send(event("session", session="session-1", workspace=str(project.root)))
        for turn, scripts in enumerate((["touch first"], [], ["seq 3000 > third"]), 1):
            where = {"session": "session-1", "turn": turn}
            peer.send(event("message", kind="person", **where), event("turn_start", **where))
            project.agent("sleep 0.1", *scripts)
            peer.send(event("turn_end", reason="completed", **where))
        monkeypatch.setenv("SIDECAR_HOME", str(sidecar.home))

        answers = [review.prompt(None, review.PromptArgs("sidecar", "session-1", number)) for number in (1, 2, 3)]
        listed = [[changes.files(None, changes.Checkpoint(**each)) for each in a["checkpoints"]] for a in answers]
        long = changes.patch(None, changes.FileArgs(**answers[2]["checkpoints"][0], key="third"))

    assert [[turn["turn"] for turn in answer["turns"]] for answer in answers] == [[1], [2], [3]]
    assert [[file["path"] for each in trees for file in each["files"]] for trees in listed] == [
        ["first"],
        [],
        ["third"],
    ]
    assert long["cut"] and len(long["hunks"].splitlines()) == changes.MAX_LINES
