"""A release's bridge gets the same verdicts and answers, and whatever watches the daemon finds the same names."""

import copy
from types import SimpleNamespace

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import write
from tests.releases import traffic
from tests.releases.compare import fields, losses
from tests.support.dsh import denied, outputs
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

SCENES = {
    "budget": ("budget", "deny"),
    "loop": ("loop", "deny"),
    "retry": ("retry", "deny"),
    "continuation": ("continue", "followup"),
    "spend": ("spend", "stop"),
    "subagent": ("retry", "deny"),
    "notice": ("step_gate", "notice"),
}
VERDICTS = {"allow", "deny", "stop", "followup"}


@pytest.fixture(scope="module")
def today(release, tmp_path_factory):
    """What today's daemon made of the release's frames."""
    with Sidecar(tmp_path_factory.mktemp("replayed")) as sidecar:
        port = traffic.start(sidecar)
        replies = {name: traffic.replay(sidecar, name, played) for name, played in release.read("frames").items()}
        decisions = sidecar.json("decisions", "--all")
        return SimpleNamespace(replies=replies, decisions=decisions, observed=traffic.observe(sidecar, port))


@pytest.mark.parametrize("scene", SCENES)
def test_its_frames_get_the_same_verdicts(release, today, scene):
    exchanges, replies = release.read("frames")[scene], today.replies[scene]
    assert [traffic.kinds(reply) for reply in replies] == [traffic.kinds(one["reply"]) for one in exchanges]
    declared = {name for one in exchanges for item in one["frame"]["events"] for name in item.get("abilities", ())}
    for exchange, reply in zip(exchanges, replies, strict=True):
        assert fields(exchange["reply"]) <= fields(reply)
        assert not reply.keys() & {"error", "refused"}
        for asked in dict(traffic.kinds(reply)):
            *before, last = [kind for question, kind in traffic.kinds(reply) if question == asked]
            assert set(before) <= {"notice"} and last in VERDICTS | declared, (
                "an old bridge takes the last one as the verdict"
            )

    sessions = {item["session"] for exchange in exchanges for item in exchange["frame"]["events"]}
    applied = [one for one in today.decisions if one["session"] in sessions and one["status"] == "applied"]
    assert SCENES[scene] in [(one["policy"], one["command"]) for one in applied]


@pytest.mark.parametrize("part", ["answers", "log"])
def test_answers_and_log_events_keep_their_fields(release, today, part):
    old, new = release.read("observed")[part], today.observed[part]
    assert [(name, field) for name in old for field in old[name] if field not in new.get(name, ())] == []


def test_the_status_gives_a_bridge_the_same_settings(release, today):
    old, new = release.read("observed")["bridge_settings"], copy.deepcopy(today.observed["bridge_settings"])
    for name, tool in old["tools"].items():  # the daemon may ask for further arguments
        if "text" in tool:
            new["tools"][name]["text"] = [each for each in new["tools"][name]["text"] if each in tool["text"]]
    assert losses(old, new) == []


def test_metrics_keep_their_names_types_and_labels(release, today):
    assert set(release.read("observed")["metrics"]) <= set(today.observed["metrics"])


def test_its_installed_bridge_guards_the_real_dsh(release, old_bridge, sidecar, dsh, model):
    old_bridge.install(sidecar)
    sidecar.configure("[bridge]\ndeadline_ms = 30000")
    sidecar.start()
    session = dsh.sdk().start_session()
    result = session.run(model.script("scaffold", [calls(*(write(f"f{n}.txt") for n in range(14)))]))

    assert len(list(dsh.workspace.iterdir())) == 12
    assert denied(result) == [False] * 12 + [True] * 2
    assert "files would reach 13/12" in outputs(result)[12]

    session.run(model.script("explain", [Reply("The first half", cut_off=True), Reply("and the second.")]))
    until(lambda: len(sidecar.logged("turn")) >= 3 and len(sidecar.json("turns")) == 3, "the continued turn")
    assert [turn["reason"] for turn in sidecar.json("turns")] == ["completed", "max-tokens", "completed"]
    assert {"type": "text", "text": "continue"} in model.requests[-1]["messages"][-1]["content"]

    assert set(release.read("observed")["replay"]) <= fields(sidecar.json("replay"))
