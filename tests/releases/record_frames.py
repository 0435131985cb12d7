"""Plays scenes on the real dsh with a release's bridge and daemon, and keeps what they said to each other."""

import json

from sidecar.demo.model import Reply, ScriptedModel, calls
from sidecar.demo.tools import read, subagent, write
from tests.releases import traffic
from tests.releases.compare import fields
from tests.support.dsh import Dsh
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

INSTALLED = ("cordis.patch.yml", "sidecar/package.json", "sidecar/settings.json", "sidecar/bridge.json")


def _costing(cents, *uses):
    return Reply("Reading on.", uses, usage={"input_tokens": 100, "output_tokens": cents})


def _scenes(model):
    """Each scene's steps, and the number of turns that it takes."""
    task = model.script("the child's part", [calls(read("missing.md"))] * 3)
    return {
        "budget": ([calls(*(write(f"f{n}.txt") for n in range(14)))], 1),
        "loop": ([calls(read("f0.txt"))] * 12, 1),
        "retry": ([calls(read("missing.md"))] * 3, 1),
        "continuation": ([Reply("The first half", cut_off=True), Reply("and the second.")], 2),
        "spend": ([_costing(420, read(f"f{n}.txt")) for n in range(4)], 1),
        "subagent": ([calls(("subagent", subagent(task)[1] | {"run_in_background": False}))], 2),
        "notice": ([calls(read(f"f{n}.txt")) for n in range(10)], 1),
    }


def _play(sidecar, dsh, prompt, turns):
    with traffic.Tap(sidecar.login()) as tap:
        harness = dsh.sdk()
        harness.run(prompt)

        def ended():
            return sum(item["type"] == "turn_end" for frame in tap.heard("events") for item in frame.get("events", ()))

        until(lambda: ended() >= turns, f"the turns of {prompt}")
        harness.close()
        until(lambda: {"gone": True} in tap.heard("events"), "the bridge's goodbye")
        frames = {frame["seq"]: frame for frame in tap.heard("events") if "seq" in frame}
        replies = {reply["seq"]: reply for reply in tap.heard("reply") if "seq" in reply}
    exchanges = [{"frame": frame, "reply": replies[seq]} for seq, frame in frames.items() if seq in replies]
    return json.loads(json.dumps(exchanges).replace(str(dsh.workspace), "/repo"))


def record_frames(folder, command):
    """The contents of `frames.json`, `observed.json` and `installed.json`."""
    with (
        Sidecar(folder, command=command) as sidecar,
        ScriptedModel() as model,
        Dsh(sidecar.dsh_home, folder / "workspace", model) as dsh,
    ):
        sidecar.cli("install")
        installed = {name: (sidecar.dsh_home / name).read_text() for name in INSTALLED}
        login = json.loads(installed["sidecar/bridge.json"])
        installed["sidecar/bridge.json"] = json.dumps(login | {"url": "", "password": "", "ca_paths": []})
        port = traffic.start(sidecar)
        frames = {
            name: _play(sidecar, dsh, model.script(name, steps), turns)
            for name, (steps, turns) in _scenes(model).items()
        }
        replayed = [line for line in sidecar.json("replay") if line["policy"] == "budget"]
        observed = traffic.observe(sidecar, port) | {"replay": sorted(fields(replayed))}
    return frames, observed, installed
