import threading

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import read, write
from tests.support.dsh import CANCEL_PATCH, events

CRASH = """
export function apply(ctx) {
  ctx.on('tools/execute', (exec, next) => (exec.name === 'read' ? process.kill(process.pid, 'SIGKILL') : next()))
}
"""


def test_every_turn_leaves_one_record_whose_parts_add_up(guard, dsh, model):
    released = threading.Event()

    def cancel(request):
        (dsh.workspace / "cancel").touch()
        released.wait()
        return Reply("too late")

    cached = {"input_tokens": 7, "cache_read_input_tokens": 90, "output_tokens": 3}
    scripts = {
        "work": [calls(write("a"), write("b")), calls(read("a"), read("b")), Reply("done", usage=cached)],
        "retry": [Reply(status=429), Reply(status=500), Reply("done")],
        "fail": [calls(read("gone")), Reply(status=400)],
        "cancel": [calls(read("a")), cancel],
    }
    session = dsh.sdk([CANCEL_PATCH]).start_session()
    results = [session.run(model.script(prompt, steps)) for prompt, steps in scripts.items()]
    released.set()

    turns = guard.turns(4)
    assert [turn["reason"] for turn in turns] == [events(r, "turn/end")[0]["reason"]["kind"] for r in results]
    assert [tuple(t[key] for key in ("reason", "modelCalls", "toolCalls", "retries", "errors")) for t in turns] == [
        ("completed", 3, 4, 0, 0),
        ("completed", 3, 0, 2, 0),
        ("error", 2, 1, 0, 2),
        ("aborted", 2, 1, 0, 0),
    ]
    assert turns[0]["tokens"] == {"input": 207, "output": 43, "cacheRead": 90, "cacheWrite": 0, "total": 340}
    for turn in turns:
        parts = [turn["modelMs"], turn["toolMs"], turn["otherMs"]]
        assert sum(parts) == turn["totalMs"] and min(parts) >= 0 and turn["modelMs"] > 0
        assert not turn["gap"]
    assert [turn["totalMs"] for turn in guard.json("turns")] == [turn["totalMs"] for turn in turns]


def test_a_dsh_that_is_killed_in_mid_turn_leaves_a_record(guard, dsh, model):
    steps = [calls(write("a")), calls(read("a"))]
    assert dsh.headless(model.script("work", steps), [dsh.plugin("crash", CRASH)]).returncode

    [turn] = guard.turns(1)
    assert (turn["reason"], turn["toolCalls"]) == ("interrupted", 1)
