"""The real dsh at default settings: loops are denied, and healthy work is left alone."""

import itertools
import json

import pytest

from sidecar.demo.model import Reply, calls
from sidecar.demo.tools import bash, edit, read, subagent, write
from tests.support.dsh import denied, events, outputs, stop_message
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("sandbox")

FAILING = bash("echo '1 failed'; exit 1")
COMPACT = """
export const inject = ['tools']
export function apply(ctx) {
  ctx.on('agent/pre-step', async ({ agent, signal }, next) => {
    if (due) await ctx.get('compaction').compactIfNeeded(agent, 'context-overflow', signal)
    due = false
    return next()
  })
  ctx.on('tools/result', (exec) => { due ||= exec.arguments.file_path === 'last.txt' })
}
let due = false
"""


def one_by_one(*uses):
    return [calls(use) for use in uses]


def marks(result):
    return "".join(".x"[was] for was in denied(result))


@pytest.fixture
def play(guard, dsh, model):
    """Runs each script as a session of its own, in one dsh."""
    harness = dsh.sdk([dsh.plugin("compact", COMPACT)])
    return lambda name, steps: harness.run(model.script(name, steps))


def test_loops_are_denied_and_one_that_goes_on_is_stopped(play, guard, dsh, model):
    (dsh.workspace / "a.py").write_text("x = 1\n")

    cycle = play("cycle", one_by_one(*[read("a.py"), edit("a.py", "absent", "new"), FAILING] * 5))
    assert marks(cycle) == ".......xxxxx"
    assert "Loop: the last 4 calls repeated earlier ones, with the same results." in outputs(cycle)[7]
    assert "every tool call in the last 5 model steps was denied" in stop_message(cycle)

    build = play("build", one_by_one(FAILING, FAILING, FAILING, write("fix.py"), FAILING))
    assert marks(build) == "..x.."

    endless = play("endless", itertools.repeat(Reply("Let me look at it once more.", (read("a.py"),))))
    assert marks(endless) == "....xxxxx"
    assert "(loop)" in stop_message(endless)

    model.script("stuck", itertools.repeat(calls(read("a.py"))))
    parent = play("delegate", one_by_one(subagent("stuck"), read("a.py")))
    [child] = until(lambda: [turn for turn in guard.turns() if turn["parent"]], "the subagent's turn")
    assert (child["reason"], child["toolCalls"], child["denials"]) == ("stopped", 4, {"loop": 5})
    assert marks(parent) == ".."


def test_healthy_work_is_left_alone(play, guard, dsh, model):
    def healthy(name, steps, count=None):
        result = play(name, steps)
        assert marks(result) == "." * (count or len(steps)), name
        assert not any(data["message"]["isError"] for data in events(result, "tool/result")), outputs(result)
        return result

    def rounds(file, count, check):
        changes = [(edit(file, f"v{n}", f"v{n + 1}"), check) for n in range(count)]
        return one_by_one(write(file, "v0"), *itertools.chain(*changes))

    def poll(request):
        job = json.dumps(request["messages"]).split("started background job ")[1].split('"')[0]
        return calls(("job_output", {"job_id": job}))

    def once_fixed(request):
        until(lambda: (dsh.workspace / "fixed.py").exists(), "the subagent's fix")
        until(lambda: any(turn["parent"] for turn in guard.turns()), "the subagent's turn")
        return calls(FAILING)

    healthy("edit and test", rounds("one.py", 10, bash("echo passed")))
    healthy("the same failure after different edits", rounds("two.py", 6, FAILING))
    healthy("read after each change", rounds("three.py", 6, read("three.py")))
    healthy("poll", [calls(bash("tail -f /dev/null", run_in_background=True)), *[poll] * 20])

    (dsh.workspace / "long.txt").write_text("line\n" * 500)
    healthy("pages", one_by_one(*(read("long.txt", offset=1 + 100 * n, limit=100) for n in range(5))))
    searches = [("grep", {"pattern": f"absent{n}"}) for n in range(8)]
    healthy("no match", one_by_one(*searches, *(bash(f"grep -r absent{n} .") for n in range(8))))

    for name in (*range(8), "last"):
        (dsh.workspace / f"{name}.txt").write_text(f"{name}\n" * 200)
    eight = [read(f"{n}.txt") for n in range(8)]
    compacted = healthy("compaction", one_by_one(*eight, read("last.txt"), *eight))
    assert events(compacted, "compaction/summary")

    model.script("fix it", [calls(write("fixed.py"))])
    healthy("retest", [*one_by_one(FAILING, FAILING, subagent("fix it")), once_fixed])

    each_round = [*one_by_one(*eight[:2], FAILING), Reply("Not there yet.")]
    goal = calls(("create_goal", {"objective": "Make it pass", "max_goal_rounds": 8}))
    session = play("goal", [goal, Reply("Set."), *each_round * 8]).session_id
    until(lambda: sum(t["toolCalls"] == 3 for t in guard.turns() if t["session"] == session) == 8, "eight rounds")

    assert [d["text"] for d in guard.decisions() if d["command"] != "notice"] == []
